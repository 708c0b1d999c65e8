#include "plugin/plan.hpp"

#include <algorithm>

namespace inlane {

Plan::Plan(const Graph& before, const Graph& after, CUcontext capture_context)
    : kept(count_kept(after)), context(capture_context) {
  order.reserve(after.nodes.size());
  std::ranges::transform(after.nodes, std::back_inserter(order), &Node::id);
  EdgeList edges;
  for (const Node& node : after.nodes) {
    edges = node.parents;
    for (Edge& edge : edges) {
      edge.from = order[edge.from];
    }
    const bool is_new = node.id >= before.nodes.size();
    if (is_new && node.stray) {
      added.emplace(node.id, *node.stray);  // NOLINT(bugprone-unchecked-optional-access): just checked
    }
    if (is_new || edges != before.nodes[node.id].parents) {
      parents.emplace(node.id, edges);
    }
    if (is_fill(node.work)) {
      fills.try_emplace(node.id, node.work, context);
    }
    for (const Graph& body : node.bodies) {
      bodies.emplace(node.id,
                     std::make_shared<const Plan>(before.nodes.at(node.id).bodies.at(0), body, nullptr));
    }
  }
  if (!parents.empty() || !fills.empty() ||
      std::ranges::any_of(bodies, [](const auto& body) { return body.second->edits_anything(); })) {
    shape = topology_of(before);
    strays = before.strays;
    std::ranges::for_each(strays, [](Stray& stray) { stray.work.accesses = {}; });
  }
}

bool Plan::changes_anything() const {
  return kept < order.size() || edits_anything() ||
         std::ranges::any_of(bodies, [](const auto& body) { return body.second->changes_anything(); });
}

}  // namespace inlane
