// Which edges other paths imply, so that they can be added or dropped with no change to the ordering.
#pragma once

#include <vector>

#include "passes/chain_cover.hpp"
#include "passes/skeleton.hpp"

namespace inlane {

class ImpliedEdges {
 public:
  explicit ImpliedEdges(const Skeleton& graph);

  [[nodiscard]] Shortcuts shortcuts() const { return {full_, closed_}; }

  // The graph's edges without the implied ones, and with every step of the cover.
  [[nodiscard]] Dag along(const ChainCover& cover);

 private:
  void find_needed_edges();

  const Skeleton& graph_;
  Dag full_;
  std::vector<bool> closed_;
  std::vector<std::uint8_t> needed_;  // for each edge, node by node
};

// Gives each node the parents that it has in `edges`, where node i of the graph is `order[i]`.
void set_edges(Graph& graph, const Dag& edges, std::span<const NodeIndex> order);

}  // namespace inlane
