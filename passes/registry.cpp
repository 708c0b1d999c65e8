#include "passes/registry.hpp"

#include <array>

#include "passes/full_edges.hpp"
#include "passes/join_adjacent.hpp"
#include "passes/link_lanes.hpp"
#include "passes/memset_kernel.hpp"
#include "passes/scratch_stream.hpp"
#include "passes/serialize.hpp"

namespace inlane {
namespace {

template <std::optional<Graph> (*Rewrite)(const Graph&)>
std::optional<Graph> unseeded(const Graph& graph, Seed /*seed*/) {
  return Rewrite(graph);
}

}  // namespace

std::span<const Pass> registry() {
  // Passes that add order find nodes by their ids, so those that take them out of that order come last.
  static constexpr std::array kPasses = {
      Pass{kScratchStream, true, unseeded<scratch_stream>, Licence::kAddOrder},
      Pass{kEagerScratch},
      Pass{"full-edges", false, unseeded<full_edges>, Licence::kAddOrder},
      Pass{"serialize", false, serialize, Licence::kAddOrder, true},
      Pass{kMemsetKernel, false, unseeded<memset_kernel>, Licence::kFill},
      Pass{kKeepEdges},
      Pass{"join-adjacent", false, unseeded<join_adjacent>, Licence::kReorder, false,
           unseeded<join_adjacent_order>},
      Pass{kLinkLanes, true, unseeded<link_lanes>, Licence::kLink, false,
           unseeded<link_lanes_dropping_nothing>},
  };
  return kPasses;
}

}  // namespace inlane
