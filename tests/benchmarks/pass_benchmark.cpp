// The default passes with the verifier, and the diff, on layered graphs of growing size.
#include <benchmark/benchmark.h>

#include "passes/diff.hpp"
#include "passes/pipeline.hpp"
#include "tests/support/captures.hpp"

namespace inlane {
namespace {

constexpr int kNodesPerLayer = 19;

void default_passes(benchmark::State& state) {
  Recording recording{.before =
                          testing::layered(static_cast<int>(state.range(0)) / kNodesPerLayer + 1, true)};
  const std::vector<Pass> passes = parse_pipeline("");
  while (state.KeepRunning()) {
    run_pipeline(passes, recording);
  }
  state.SetComplexityN(state.range(0));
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

BENCHMARK(diff_of_two)->RangeMultiplier(10)->Range(1000, 100000)->Unit(benchmark::kMillisecond);
BENCHMARK(default_passes)
    ->RangeMultiplier(10)
    ->Range(1000, 100000)
    ->Unit(benchmark::kMillisecond)
    ->Complexity();

}  // namespace
}  // namespace inlane
