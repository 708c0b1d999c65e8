#include "plugin/rewrite/edges.hpp"

#include <algorithm>

namespace inlane {

std::vector<driver::Arc> handles_of(std::span<const Plan::Arc> arcs, const Nodes& nodes) {
  std::vector<driver::Arc> handles(arcs.size());
  std::ranges::transform(arcs, handles.begin(), [&](const Plan::Arc& arc) {
    return driver::Arc{handle_of(arc.edge, nodes), nodes.at(arc.child)};
  });
  return handles;
}

void edit_edges(CUgraph graph, const Plan& plan, const Nodes& nodes) {
  driver::remove_edges(graph, handles_of(plan.dropped, nodes));
  driver::add_edges(graph, handles_of(plan.linked, nodes));
}

void check_edges(const Plan& plan, const Nodes& nodes) {
  for (const auto& [id, edges] : plan.parents) {
    if (!has_parents(nodes[id], edges, nodes)) {
      throw driver::Error("the driver's graph differs from the planned one");
    }
  }
}

}  // namespace inlane
