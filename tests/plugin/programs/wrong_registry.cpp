// Takes the place of passes/pipeline/registry.cpp in libinlane_wrong.so.
#include <algorithm>
#include <array>
#include <stdexcept>

#include "passes/pipeline/registry.hpp"
#include "passes/rewrites/link_lanes.hpp"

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
  static constexpr std::array kPasses = {
      Pass{.name = "drop-join", .on_by_default = true, .rewrite = drop_join, .licence = Licence::kLink},
      Pass{.name = "give-up", .rewrite = give_up, .licence = Licence::kLink}};
  return kPasses;
}

}  // namespace inlane
