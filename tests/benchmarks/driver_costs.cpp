// A worker for the benchmark: reads the name of a measurement from each line, and answers in microseconds,
// or with a ratio.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "plugin/loader.hpp"
#include "tests/support/mix_program.hpp"

namespace inlane::testing {
namespace {

constexpr std::uint32_t kSpinCycles = 3000;  // some 2 us

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The median time of `action`. The stream is idle at each start, after a replay of `before` if there is one.
double median_time(const MixProgram& program, std::size_t samples, const std::function<void()>& action,
                   CUgraphExec before = nullptr) {
  std::vector<double> times(samples);
  for (double& time : times) {
    if (before != nullptr) {
      program.replay(before);
    }
    program.finish();
    const auto start = std::chrono::steady_clock::now();
    action();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  program.finish();
  return median(times);
}

// The median ratio of neighbouring samples. The host time of a launch that follows a long wait can drift
// threefold within a second, which is too fast for processes that take turns.
std::function<double()> ratio_of(const std::function<double()>& one, const std::function<double()>& other) {
  return [=] {
    std::vector<double> ratios(41);
    for (double& ratio : ratios) {
      // Strictly by turns, since an executable launches faster right after itself.
      ratio = one();
      ratio /= other();
    }
    return median(ratios);
  };
}

// 800 kernels, of which one in four is side work that was recorded early. If that takes turns on several
// streams, no order alone reaches the width.
CUgraph forked(const MixProgram& program, std::size_t sides, std::uint32_t salt = 0) {
  return program.capture([&] {
    for (std::size_t layer = 0; layer < 200; ++layer) {
      const std::size_t side = 1 + layer % sides;
      program.wait(side, 0);
      program.launch(side, 1, 0, 0, salt);
      program.launch(0, 2, 0, 0, salt);
      program.launch(0, 2, 0, 0, salt);
      program.wait(0, side);
      program.launch(0, 2, 0, 0, salt);
    }
  });
}

// What a user would write instead of a memset: each thread clears one word.
CUfunction load_clear() {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(cuModuleLoadData(&module, R"(
.version 7.0
.target sm_60
.address_size 64
.visible .entry clear(.param .u64 start) {
  .reg .u64 %address;
  .reg .u32 %thread;
  ld.param.u64 %address, [start];
  mov.u32 %thread, %tid.x;
  mad.wide.u32 %address, %thread, 4, %address;
  st.global.u32 [%address], 0;
  ret;
})"));
  check(cuModuleGetFunction(&function, module, "clear"));
  return function;
}

// 800 kernels, and among them 40 memsets of 1 KiB, or kernels that do the same.
CUgraph chain(const MixProgram& program, bool memsets) {
  constexpr unsigned kWords = 256;
  CUfunction clear = load_clear();
  CUdeviceptr start = program.address(kWords);
  std::array<void*, 1> arguments = {&start};
  return program.capture([&] {
    for (int i = 0; i < 800; ++i) {
      program.launch(0, 1, 0, 0, 0, kSpinCycles);
      if (i % 20 == 10) {
        memsets ? program.set(0, kWords, 0, kWords)
                : check(cuLaunchKernel(clear, 1, 1, 1, kWords, 1, 1, 0, program.origin(), arguments.data(),
                                       nullptr));
      }
    }
  });
}

// The driver's own function, as if nothing were preloaded.
template <class Function>
Function* past_the_preload(const char* name) {
  const auto libc_dlsym =
      reinterpret_cast<loader::Dlsym>(dlvsym(RTLD_DEFAULT, "dlsym", loader::kDlsymVersion));
  return reinterpret_cast<Function*>(libc_dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name));
}

struct Route {
  decltype(&cuLaunchKernel) launch_kernel = cuLaunchKernel;
  decltype(&cuGraphInstantiateWithFlags) instantiate = cuGraphInstantiateWithFlags;
  decltype(&cuGraphLaunch) launch_graph = cuGraphLaunch;
};

void serve() {
  const Device device;
  const MixProgram program(device);
  const Route direct{past_the_preload<decltype(cuLaunchKernel)>("cuLaunchKernel"),
                     past_the_preload<decltype(cuGraphInstantiateWithFlags)>("cuGraphInstantiateWithFlags"),
                     past_the_preload<decltype(cuGraphLaunch)>("cuGraphLaunch")};
  const auto launches = [&](Route route, CUgraph graph, std::size_t samples, bool until_done = false) {
    CUgraphExec executable = nullptr;
    check(route.instantiate(&executable, graph, 0));
    return [=, &program] {
      return median_time(program, samples, [&] {
        check(route.launch_graph(executable, program.origin()));
        if (until_done) {
          program.finish();
        }
      });
    };
  };
  // From two graphs by turns, whose every kernel differs in an argument unless `salt` is 0.
  const auto updates = [&](std::size_t sides, std::uint32_t salt, bool replayed = false) {
    return [&program, replayed, executable = instantiate(forked(program, sides)),
            graphs = std::array{forked(program, sides), forked(program, sides, salt)}]() mutable {
      CUgraphExecUpdateResultInfo info{};
      return median_time(
          program, 15,
          [&] {
            std::swap(graphs[0], graphs[1]);
            check(cuGraphExecUpdate(executable, graphs[0], &info));
          },
          replayed ? executable : nullptr);
    };
  };
  const auto hundred_kernels = [&](Route route) {
    CUdeviceptr word = program.address(1);
    std::uint32_t zero = 0;
    std::array<void*, 5> arguments = {&word, &word, &word, &zero, &zero};
    for (int i = 0; i < 100; ++i) {
      check(route.launch_kernel(device.function, 1, 1, 1, 1, 1, 1, 0, program.origin(), arguments.data(),
                                nullptr));
    }
  };
  const auto kernels = [&](Route route, std::size_t samples) {
    return
        [&, route, samples] { return median_time(program, samples, [&] { hundred_kernels(route); }) / 100; };
  };
  const auto against_direct = [&](CUgraph graph) {
    return ratio_of(launches({}, graph, 1), launches(direct, graph, 1));
  };
  const auto against_kernels = [&](bool memsets, bool until_done) {
    return ratio_of(launches({}, chain(program, memsets), 1, until_done),
                    launches(direct, chain(program, false), 1, until_done));
  };
  CUgraph short_chain = program.capture([&] { hundred_kernels({}); });
  const std::map<std::string, std::function<double()>> measurements = {
      {"launch a kernel", kernels(direct, 15)},
      {"launch a kernel, ratio", ratio_of(kernels({}, 1), kernels(direct, 1))},
      {"launch a chain of 100", launches(direct, short_chain, 41)},
      {"launch a chain of 100, ratio", against_direct(short_chain)},
      {"launch 800 forked nodes", launches(direct, forked(program, 1), 25)},
      {"launch 800 forked nodes, ratio", against_direct(forked(program, 1))},
      {"update 800 forked nodes", updates(1, 1)},
      {"update them between replays", updates(1, 1, true)},
      {"update them with nothing new", updates(1, 0)},
      {"update 800 nodes whose edges changed", updates(3, 1)},
      {"launch with kernels", launches(direct, chain(program, false), 15)},
      {"launch, control", against_kernels(false, false)},
      {"launch, memsets", against_kernels(true, false)},
      {"replay with kernels", launches(direct, chain(program, false), 3, true)},
      {"replay, control", against_kernels(false, true)},
      {"replay, memsets", against_kernels(true, true)}};
  std::cout << "ready\n" << std::flush;
  for (std::string name; std::getline(std::cin, name);) {
    std::cout << measurements.at(name)() << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace inlane::testing

int main() { inlane::testing::serve(); }
