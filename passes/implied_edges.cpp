#include "passes/implied_edges.hpp"

#include <algorithm>

#include "capture/reachability.hpp"

namespace inlane {
namespace {

// Finding the implied parents takes time in the square of their number.
constexpr std::size_t kMostParentsCompared = 64;

}  // namespace

Dag full_edges_of(const Graph& graph) {
  return {graph, [](const Edge& edge) { return edge.data == EdgeData{}; }};
}

Dag firm_edges_of(const Graph& graph) {
  return {graph, [&](const Edge& edge) {
            const Node& source = graph.nodes[edge.from];
            return edge.data == EdgeData{} && source.work.kind != NodeKind::kMemset && source.bodies.empty();
          }};
}

bool has_special_edge(const Node& node) {
  return std::ranges::any_of(node.parents, [](const Edge& edge) { return edge.data != EdgeData{}; });
}

ImpliedEdges::ImpliedEdges(const Graph& graph) : graph_(graph), full_(full_edges_of(graph)) {
  std::ranges::transform(graph.nodes, std::back_inserter(closed_), has_special_edge);
}

void ImpliedEdges::find_needed_edges() {
  const Dag firm = firm_edges_of(graph_);
  const Reachability order(firm);
  for (NodeIndex node = 0; node < firm.size(); ++node) {
    const EdgeList& edges = graph_.nodes[node].parents;
    for (const Edge& edge : edges) {
      needed_.push_back(closed_[node] || edges.size() > kMostParentsCompared ||
                        std::ranges::none_of(firm.parents(node), [&](NodeIndex other) {
                          return other != edge.from && order.reaches(edge.from, other);
                        }));
    }
  }
}

Dag ImpliedEdges::along(const ChainCover& cover) {
  if (needed_.empty()) {
    find_needed_edges();
  }
  std::vector<Dag::Arc> arcs;
  arcs.reserve(needed_.size() + graph_.nodes.size());
  auto needed = needed_.begin();
  for (NodeIndex node = 0; node < graph_.nodes.size(); ++node) {
    const NodeIndex previous = cover.previous(node);
    bool linked = previous == ChainCover::kNone;
    for (const Edge& edge : graph_.nodes[node].parents) {
      if (*needed++ || edge.from == previous) {
        arcs.emplace_back(edge.from, node);
      }
      linked = linked || edge.from == previous;
    }
    if (!linked) {
      arcs.emplace_back(previous, node);
    }
  }
  return {graph_.nodes.size(), arcs};
}

void set_edges(Graph& graph, const Dag& edges, std::span<const NodeIndex> order) {
  const Order position = positions_in(order);
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (Node& node = graph.nodes[i]; !has_special_edge(node)) {
      node.parents.clear();
      for (const NodeIndex parent : edges.parents(order[i])) {
        node.parents.push_back({position[parent]});
      }
    }
  }
}

}  // namespace inlane
