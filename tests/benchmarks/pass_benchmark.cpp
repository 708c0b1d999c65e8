// The default passes with the verifier, and the diff, on graphs of growing size.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <fstream>

#include "passes/diff/diff.hpp"
#include "passes/pipeline/pipeline.hpp"
#include "tests/support/captures.hpp"

namespace inlane {
namespace {

constexpr int kNodesPerLayer = 19;

Graph layered_graph(std::uint32_t size) {
  return testing::layered(static_cast<int>(size) / kNodesPerLayer + 1, true);
}

Graph irregular_graph(std::uint32_t size) {
  std::mt19937 random(1);
  return testing::irregular(random, size, 4);
}

// Of /proc/self/status, such as "VmRSS:".
double mebibytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word && (word != key || !(status >> kibibytes));) {
  }
  return kibibytes / 1024;
}

// Left to itself, the allocator returns large blocks to the system and keeps small ones, so that only large
// graphs would pay for fresh pages. Here every size either pays in every run, as at an instantiation, or
// never.
void default_passes(benchmark::State& state, Graph (*make)(std::uint32_t), bool fresh_pages) {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  Recording recording{.before = make(static_cast<std::uint32_t>(state.range(0)))};
  const std::vector<Pass> passes = parse_pipeline("");
  malloc_trim(0);
  const double resident = mebibytes("VmRSS:");
  run_pipeline(passes, recording);
  state.counters["MiB"] = mebibytes("VmRSS:") - resident;
  while (state.KeepRunning()) {
    state.PauseTiming();
    recording.after.reset();
    if (fresh_pages) {
      malloc_trim(0);
    }
    state.ResumeTiming();
    run_pipeline(passes, recording);
  }
}

void by_size(benchmark::internal::Benchmark* one) {
  one->RangeMultiplier(10)->Range(1000, 100000)->Unit(benchmark::kMillisecond);
}

// Early against late, with one kernel in 500 changed and one renamed. Layers use the same kernels.
void diff_of_two(benchmark::State& state) {
  const auto step = [&](bool early) {
    Graph graph = testing::layered(static_cast<int>(state.range(0)) / kNodesPerLayer + 1, early);
    for (Node& node : graph.nodes) {
      node.work.name =
          !early && node.id % 500 == 0 ? "new" : "on_stream_" + std::to_string(node.work.stream.value_or(0));
      node.work.grid = {!early && node.id % 500 == 250 ? 2U : 1U, 1, 1};
    }
    return graph;
  };
  const Graph a = step(true);
  const Graph b = step(false);
  Diff found;
  while (state.KeepRunning()) {
    found = diff(a, Origin::kCapture, b, Origin::kCapture);
  }
  state.counters = {{"added", static_cast<double>(found.added)},
                    {"changed", static_cast<double>(found.changed)}};
}

BENCHMARK(diff_of_two)->Apply(by_size);
BENCHMARK_CAPTURE(default_passes, layered, layered_graph, true)->Apply(by_size);
BENCHMARK_CAPTURE(default_passes, layered_warm, layered_graph, false)->Apply(by_size);
BENCHMARK_CAPTURE(default_passes, irregular, irregular_graph, true)->Apply(by_size);
BENCHMARK_CAPTURE(default_passes, irregular_warm, irregular_graph, false)->Apply(by_size);

}  // namespace
}  // namespace inlane
