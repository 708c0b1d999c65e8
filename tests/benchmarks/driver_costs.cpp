// A worker for the benchmark: reads the name of a measurement from each line, and answers with the
// microseconds of its baseline, which calls the driver past any preload. With ", ratio" it answers with the
// ratio to that.
#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "tests/support/mix_program.hpp"
#include "tests/support/past_preload.hpp"

namespace inlane::testing {
namespace {

constexpr std::uint32_t kSpinCycles = 3000;  // some 2 us

using Measurement = std::function<double()>;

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
// threefold within a second, which is too fast for processes that take turns. Where an executable lies in the
// heap counts too, so there are several pairs, and each side is made first in half of them.
Measurement ratio_of(const std::function<Measurement()>& make_one,
                     const std::function<Measurement()>& make_other, std::size_t samples) {
  std::array<std::array<Measurement, 2>, 4> pairs;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    for (const std::size_t side : {i % 2, 1 - i % 2}) {
      pairs.at(i).at(side) = side == 0 ? make_one() : make_other();
    }
  }
  return [=] {
    double sum = 0;
    for (const auto& [one, other] : pairs) {
      std::vector<double> ratios(samples);
      for (double& ratio : ratios) {
        ratio = one();
        ratio /= other();
      }
      sum += median(ratios);
    }
    return sum / static_cast<double>(pairs.size());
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

// The functions that a measurement calls.
struct Route {
  decltype(&cuLaunchKernel) launch_kernel = cuLaunchKernel;
  decltype(&cuGraphInstantiateWithFlags) instantiate = cuGraphInstantiateWithFlags;
  decltype(&cuGraphLaunch) launch_graph = cuGraphLaunch;
  decltype(&cuGraphExecUpdate_v2) update = cuGraphExecUpdate_v2;

  static Route direct() {
    return {past_the_preload<decltype(&cuLaunchKernel)>("cuLaunchKernel"),
            past_the_preload<decltype(&cuGraphInstantiateWithFlags)>("cuGraphInstantiateWithFlags"),
            past_the_preload<decltype(&cuGraphLaunch)>("cuGraphLaunch"),
            past_the_preload<decltype(&cuGraphExecUpdate_v2)>("cuGraphExecUpdate_v2")};
  }

  [[nodiscard]] CUgraphExec executable_of(CUgraph graph) const {
    CUgraphExec executable = nullptr;
    check(instantiate(&executable, graph, 0));
    return executable;
  }
};

void launch_hundred(const Device& device, const MixProgram& program, Route route) {
  CUdeviceptr word = program.address(1);
  std::uint32_t zero = 0;
  std::array<void*, 5> arguments = {&word, &word, &word, &zero, &zero};
  for (int i = 0; i < 100; ++i) {
    check(route.launch_kernel(device.function, 1, 1, 1, 1, 1, 1, 0, program.origin(), arguments.data(),
                              nullptr));
  }
}

enum class Timed : std::uint8_t {
  kLaunch,         // after one of its own kind
  kLaunchByTurns,  // after the other side's, which warms the driver's code but not the hook's
  kReplay,
};

Measurement launches(const MixProgram& program, Route route, CUgraph graph, Timed timed = Timed::kLaunch) {
  return [=, &program, executable = route.executable_of(graph)] {
    const auto launch = [&] {
      check(route.launch_graph(executable, program.origin()));
      if (timed == Timed::kReplay) {
        program.finish();
      }
    };
    if (timed != Timed::kLaunchByTurns) {
      launch();
    }
    return median_time(program, 1, launch);
  };
}

// From two graphs by turns, whose every kernel differs in an argument unless `salt` is 0.
Measurement updates(const MixProgram& program, Route route, std::size_t sides, std::uint32_t salt,
                    bool replayed) {
  return [=, &program, executable = route.executable_of(forked(program, sides)),
          graphs = std::array{forked(program, sides), forked(program, sides, salt)}]() mutable {
    CUgraphExecUpdateResultInfo info{};
    const auto update = [&] {
      std::swap(graphs[0], graphs[1]);
      check(route.update(executable, graphs[0], &info));
    };
    return median_time(program, 7, update, replayed ? executable : nullptr);
  };
}

void serve() {
  const Device device;
  const MixProgram program(device);
  std::map<std::string, Measurement> measurements;
  // `make` is told the route, and whether it makes the baseline.
  const auto add = [&](const std::string& name, std::size_t samples,
                       const std::function<Measurement(Route, bool)>& make) {
    const auto make_baseline = [&] { return make(Route::direct(), true); };
    measurements[name] = [samples, baseline = make_baseline()] {
      std::vector<double> times(samples);
      std::ranges::generate(times, std::cref(baseline));
      return median(times);
    };
    measurements[name + ", ratio"] = ratio_of([&] { return make({}, false); }, make_baseline, samples);
  };
  add("launch a kernel", 11, [&](Route route, bool) -> Measurement {
    return
        [&, route] { return median_time(program, 1, [&] { launch_hundred(device, program, route); }) / 100; };
  });
  add("launch a chain of 100", 21, [&](Route route, bool) {
    return launches(program, route, program.capture([&] { launch_hundred(device, program, {}); }));
  });
  add("launch 800 forked nodes", 11,
      [&](Route route, bool) { return launches(program, route, forked(program, 1)); });
  add("launch them by turns", 11,
      [&](Route route, bool) { return launches(program, route, forked(program, 1), Timed::kLaunchByTurns); });
  const auto add_updates = [&](const char* name, std::size_t sides, std::uint32_t salt, bool replayed) {
    add(name, 1, [&](Route route, bool) { return updates(program, route, sides, salt, replayed); });
  };
  add_updates("update 800 forked nodes", 1, 1, false);
  add_updates("update them between replays", 1, 1, true);
  add_updates("update them with nothing new", 1, 0, false);
  add_updates("update 800 nodes whose edges changed", 3, 1, false);
  const auto add_chains = [&](const std::string& name, std::size_t samples, Timed timed) {
    for (const bool memsets : {false, true}) {
      add(name + (memsets ? " with memsets" : " with kernels"), samples, [&](Route route, bool is_baseline) {
        return launches(program, route, chain(program, memsets && !is_baseline), timed);
      });
    }
  };
  add_chains("launch", 11, Timed::kLaunch);
  add_chains("launch by turns", 11, Timed::kLaunchByTurns);
  add_chains("replay", 3, Timed::kReplay);
  std::cout << "ready\n" << std::flush;
  for (std::string name; std::getline(std::cin, name);) {
    std::cout << measurements.at(name)() << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace inlane::testing

int main() { inlane::testing::serve(); }
