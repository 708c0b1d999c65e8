// cycles THREADS CYCLES: the threads share that many cycles of capture, instantiate and destroy.
//
// Prints the bytes in use on the heap after the first fifth of them, and at the end.
#include <malloc.h>

#include <atomic>
#include <barrier>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/support/mix_program.hpp"

namespace inlane::testing {
namespace {

constexpr std::size_t kSteps = 16;
constexpr std::size_t kStreams = MixProgram::kStreams;

// Records a random graph in which step i writes word i. Returns what its last step must write.
std::uint32_t record(const MixProgram& program, std::uint32_t seed, std::uint32_t salt) {
  std::minstd_rand random(seed);
  std::vector<std::uint32_t> words = {0};
  std::array<std::size_t, kStreams> last{};
  const auto step = [&](std::size_t stream, std::size_t source) {
    program.wait(stream, source);
    if (words.size() < kSteps && random() % 8 == 0) {
      program.set(stream, words.size(), salt);
      words.push_back(salt);
    } else {
      program.launch(stream, words.size(), last.at(stream), last.at(source), salt);
      words.push_back(mix(words[last.at(stream)], words[last.at(source)], salt));
    }
    last.at(stream) = words.size() - 1;
  };
  for (std::size_t stream = 0; stream < kStreams; ++stream) {
    step(stream, 0);
  }
  while (words.size() < kSteps) {
    const std::size_t stream = random() % kStreams;
    step(stream, random() % kStreams);
  }
  for (std::size_t stream = 1; stream < kStreams; ++stream) {
    step(0, stream);
  }
  return words.back();
}

// One cycle in eight also updates the executable and checks what it computes.
void cycle(const MixProgram& program, std::uint32_t number) {
  CUgraph graph = program.capture([&] { record(program, number, 1); });
  CUgraphExec executable = instantiate(graph);
  if (number % 8 == 0) {
    std::uint32_t expected = 0;
    check(cuGraphDestroy(graph));
    graph = program.capture([&] { expected = record(program, number, number); });
    CUgraphExecUpdateResultInfo info{};
    check(cuGraphExecUpdate(executable, graph, &info));
    program.replay(executable);
    check(program.read(kSteps + kStreams - 2) == expected ? CUDA_SUCCESS : CUDA_ERROR_ASSERT);
  }
  check(number % 2 == 0 ? cuGraphDestroy(graph) : cuGraphExecDestroy(executable));
  check(number % 2 == 0 ? cuGraphExecDestroy(executable) : cuGraphDestroy(graph));
}

void run(std::ptrdiff_t thread_count, std::uint32_t cycles) {
  const Device device;
  std::atomic<std::uint32_t> done = 0;
  std::vector<std::size_t> heap;
  heap.reserve(2);
  std::barrier pause(thread_count, [&]() noexcept {
    const struct mallinfo2 info = mallinfo2();
    heap.push_back(info.uordblks + info.hblkhd);
  });
  const auto work = [&](const MixProgram& program) {
    check(cuCtxSetCurrent(device.context));
    for (const std::uint32_t goal : {cycles / 5, cycles}) {
      for (std::uint32_t number = done; number < goal;) {
        if (done.compare_exchange_weak(number, number + 1)) {
          cycle(program, ++number);
        }
      }
      pause.arrive_and_wait();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(thread_count));
  for (std::ptrdiff_t i = 0; i < thread_count; ++i) {
    threads.emplace_back(work, MixProgram(device));
  }
  threads.clear();
  std::printf("{\"early\": %zu, \"late\": %zu}\n", heap[0], heap[1]);
}

}  // namespace
}  // namespace inlane::testing

int main(int count, char** arguments) {
  const long threads = count == 3 ? std::strtol(arguments[1], nullptr, 10) : 0;
  const long cycles = count == 3 ? std::strtol(arguments[2], nullptr, 10) : 0;
  if (threads < 1 || cycles < 1) {
    std::fputs("usage: cycles THREADS CYCLES\n", stderr);
    return 2;
  }
  inlane::testing::run(threads, static_cast<std::uint32_t>(cycles));
}
