#include "passes/implied_edges.hpp"

#include <algorithm>
#include <utility>

#include "capture/reachability.hpp"

namespace inlane {
namespace {

// Finding the implied parents takes time in the square of their number.
constexpr std::size_t kMostParentsCompared = 64;

bool has_special_edge(const Node& node) {
  return std::ranges::any_of(node.parents, [](const Edge& edge) { return edge.data != EdgeData{}; });
}

}  // namespace

ImpliedEdges::ImpliedEdges(const Skeleton& graph)
    : graph_(graph), full_(graph.full_edges()), closed_(full_.size()) {
  for (NodeIndex node = 0; node < closed_.size(); ++node) {
    closed_[node] = graph.nodes()[node].has_special_edge;
  }
}

void ImpliedEdges::find_needed_edges() {
  const Dag& dag = graph_.dag();
  const Dag firm = graph_.firm_edges();
  const Reachability order(firm);
  needed_.assign(dag.edge_count(), 1);
  auto needed = needed_.begin();
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    const std::span<const NodeIndex> parents = dag.parents(node);
    if (parents.size() > 1 && parents.size() <= kMostParentsCompared && !closed_[node]) {
      std::ranges::transform(parents, needed, [&](NodeIndex parent) {
        return std::ranges::none_of(firm.parents(node), [&](NodeIndex other) {
          return other != parent && order.reaches(parent, other);
        });
      });
    }
    needed += std::ssize(parents);
  }
}

Dag ImpliedEdges::along(const ChainCover& cover) {
  if (needed_.empty()) {
    find_needed_edges();
  }
  const Dag& dag = graph_.dag();
  std::vector<std::uint32_t> starts(dag.size() + 1);
  Order parents(dag.edge_count() + dag.size());
  std::uint32_t count = 0;
  auto needed = needed_.begin();
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    const NodeIndex previous = cover.previous(node);
    bool linked = previous == ChainCover::kNone;
    for (const NodeIndex parent : dag.parents(node)) {
      if (*needed++ != 0 || parent == previous) {
        parents[count++] = parent;
      }
      linked = linked || parent == previous;
    }
    if (!linked) {
      parents[count++] = previous;
    }
    starts[node + 1] = count;
  }
  parents.resize(count);
  return {std::move(starts), std::move(parents)};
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
