// The default passes and the verifier on layered graphs of growing size.
#include <benchmark/benchmark.h>

#include "passes/pipeline.hpp"
#include "tests/support/captures.hpp"

namespace inlane {
namespace {

void default_passes(benchmark::State& state) {
  constexpr int kNodesPerLayer = 19;
  Recording recording{.before =
                          testing::layered(static_cast<int>(state.range(0)) / kNodesPerLayer + 1, true)};
  const std::vector<Pass> passes = parse_pipeline("");
  while (state.KeepRunning()) {
    run_pipeline(passes, recording);
  }
  state.SetComplexityN(state.range(0));
}

BENCHMARK(default_passes)
    ->RangeMultiplier(10)
    ->Range(1000, 100000)
    ->Unit(benchmark::kMillisecond)
    ->Complexity();

}  // namespace
}  // namespace inlane
