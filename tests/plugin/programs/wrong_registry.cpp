// Takes the place of passes/registry.cpp in libinlane_wrong.so.
#include <algorithm>
#include <array>
#include <stdexcept>

#include "passes/link_lanes.hpp"
#include "passes/registry.hpp"

namespace inlane {
namespace {

std::optional<Graph> drop_join(const Graph& graph, Seed /*seed*/) {
  Graph result = link_lanes(graph).value_or(graph);
  const auto join =
      std::ranges::find_if(result.nodes, [](const Node& node) { return node.parents.size() > 1; });
  if (join != result.nodes.end()) {
    join->parents.clear();
  }
  return result;
}

std::optional<Graph> give_up(const Graph& /*graph*/, Seed /*seed*/) { throw std::logic_error("it gave up"); }

}  // namespace

std::span<const Pass> registry() {
  static constexpr std::array kPasses = {Pass{"drop-join", true, drop_join}, Pass{"give-up", false, give_up}};
  return kPasses;
}

}  // namespace inlane
