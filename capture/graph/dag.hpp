// The bare structure of a graph, for algorithms that try many node orders.
#pragma once

#include <concepts>
#include <span>
#include <utility>
#include <vector>

#include "capture/graph/graph.hpp"

namespace inlane {

class Dag {
 public:
  using Arc = std::pair<NodeIndex, NodeIndex>;  // parent, child

  Dag(std::size_t size, std::span<const Arc> arcs);
  // Node i has the parents from `starts[i]` up to `starts[i + 1]`.
  Dag(std::vector<std::uint32_t> starts, Order parents);
  // A child graph stays one node; see flatten().
  explicit Dag(const Graph& graph) : Dag(graph, [](const Edge& /*edge*/) { return true; }) {}
  // Keeps only the edges for which `wanted` is true.
  template <std::predicate<const Edge&> Wanted>
  Dag(const Graph& graph, Wanted wanted) {
    parents_.starts.reserve(graph.nodes.size() + 1);
    parents_.items.reserve(2 * graph.nodes.size());
    parents_.starts.push_back(0);
    for (const Node& node : graph.nodes) {
      for (const Edge& edge : node.parents) {
        if (wanted(edge)) {
          parents_.items.push_back(edge.from);
        }
      }
      parents_.starts.push_back(static_cast<std::uint32_t>(parents_.items.size()));
    }
    list_children();
  }

  [[nodiscard]] NodeIndex size() const { return static_cast<NodeIndex>(parents_.starts.size() - 1); }
  [[nodiscard]] std::size_t edge_count() const { return parents_.items.size(); }
  // Lists the parents in the order in which their arcs were given.
  [[nodiscard]] std::span<const NodeIndex> parents(NodeIndex node) const { return parents_.of(node); }
  // Lists the children in creation order.
  [[nodiscard]] std::span<const NodeIndex> children(NodeIndex node) const { return children_.of(node); }

 private:
  struct Lists {
    std::vector<std::uint32_t> starts;
    std::vector<NodeIndex> items;
    [[nodiscard]] std::span<const NodeIndex> of(NodeIndex node) const {
      return {items.data() + starts[node], items.data() + starts[node + 1]};
    }
  };
  void list_children();

  Lists parents_;
  Lists children_;
};

Order sinks_of(const Dag& dag);

// Lists parents before their children. Throws InputError on a cycle.
Order topological_order(const Dag& dag);

// The most nodes that can run at once: the size of the largest set with no path between any two.
std::size_t width(const Dag& dag);

// A graph as the driver schedules it, with each child graph's nodes in the place of its node.
struct FlatGraph {
  Dag dag;
  Order first;                         // the graph's own node i became nodes first[i] to first[i + 1] - 1
  std::vector<const Work*> work;       // points into the graph
  std::vector<NodeKind> kinds;         // of `work`, which is slow to walk in a large graph
  std::vector<Dag::Arc> programmatic;  // sorted
};
FlatGraph flatten(const Graph& graph);
// The same, with other edges between the graph's own nodes. They must include its programmatic ones.
FlatGraph flatten(const Graph& graph, const Dag& edges);

// Returns the flattened graph as a Graph. A node of a child graph takes the id of the node that held it, so
// ids may repeat.
Graph inlined(const Graph& graph);

}  // namespace inlane
