#include "passes/pipeline/registry.hpp"

#include <array>

#include "passes/rewrites/full_edges.hpp"
#include "passes/rewrites/join_adjacent.hpp"
#include "passes/rewrites/link_lanes.hpp"
#include "passes/rewrites/memset_kernel.hpp"
#include "passes/rewrites/scratch_stream.hpp"
#include "passes/rewrites/serialize.hpp"

namespace inlane {
namespace {

template <std::optional<Graph> (*Function)(const Graph&)>
std::optional<Graph> unseeded(const Graph& graph, Seed /*seed*/) {
  return Function(graph);
}

}  // namespace

std::span<const Pass> registry() {
  // Passes that add order find nodes by their ids, so those that take them out of that order come last.
  static constexpr std::array kPasses = {
      Pass{.name = kScratchStream,
           .description = "adds work that missed the capture, on proof that its results are lost",
           .on_by_default = true,
           .rewrite = unseeded<scratch_stream>,
           .licence = Licence::kAddOrder,
           .reads = Reads::kAccesses,
           .only_for_strays = true},
      Pass{.name = kEagerScratch,
           .description = "makes the same repair outside graphs, with waits on the device"},
      Pass{.name = "full-edges",
           .description = "turns programmatic edges into full ones, to test a suspicion",
           .rewrite = unseeded<full_edges>,
           .licence = Licence::kAddOrder,
           .reads = Reads::kWork},
      Pass{.name = "serialize",
           .description = "runs one node at a time, in the order of recording or in one that SEED picks",
           .rewrite = serialize,
           .licence = Licence::kAddOrder,
           .reads = Reads::kWork,
           .takes_seed = true},
      Pass{.name = kMemsetKernel,
           .description = "replaces small memsets by kernels, which launch faster",
           .rewrite = unseeded<memset_kernel>,
           .licence = Licence::kFill,
           .reads = Reads::kWork},
      Pass{.name = "keep-edges",
           .description = "switches link-lanes off, so that updates cost nothing extra",
           .switches_off = kLinkLanes},
      Pass{.name = "join-adjacent",
           .description = "creates side work right before its join, which changes what starts first",
           .rewrite = unseeded<join_adjacent>,
           .rewrite_for_good = unseeded<join_adjacent_order>,
           .licence = Licence::kReorder,
           .reads = Reads::kWork},
      Pass{.name = kLinkLanes,
           .description = "changes implied edges, so that replay needs fewer streams",
           .on_by_default = true,
           .rewrite = unseeded<link_lanes>,
           .rewrite_for_good = unseeded<link_lanes_dropping_nothing>,
           .licence = Licence::kLink,
           .reads = Reads::kShape},
  };
  return kPasses;
}

}  // namespace inlane
