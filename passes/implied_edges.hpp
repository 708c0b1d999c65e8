// Which edges other paths imply, so that they can be added or dropped with no change to the ordering.
#pragma once

#include <vector>

#include "capture/dag.hpp"
#include "passes/chain_cover.hpp"

namespace inlane {

// A programmatic edge does not say that its source has finished, so only paths of full edges imply anything.
Dag full_edges_of(const Graph& graph);

// The full edges that leave no memset, or child graph that could hold one: driver 580 can lose the ordering
// through a disabled memset.
Dag firm_edges_of(const Graph& graph);

// How the driver starts such a node depends on its other parents too, so they stay as they are.
bool has_special_edge(const Node& node);

class ImpliedEdges {
 public:
  explicit ImpliedEdges(const Graph& graph);

  [[nodiscard]] Shortcuts shortcuts() const { return {full_, closed_}; }

  // The graph's edges without the implied ones, and with every step of the cover.
  [[nodiscard]] Dag along(const ChainCover& cover);

 private:
  void find_needed_edges();

  const Graph& graph_;
  Dag full_;
  std::vector<bool> closed_;
  std::vector<bool> needed_;  // for each edge, node by node
};

// Gives each node the parents that it has in `edges`, where node i of the graph is `order[i]`.
void set_edges(Graph& graph, const Dag& edges, std::span<const NodeIndex> order);

}  // namespace inlane
