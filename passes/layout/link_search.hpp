// Chooses the links for one graph, with the lane model as the judge. docs/methods.md describes the method.
#pragma once

#include <limits>
#include <vector>

#include "capture/graph/reachability.hpp"
#include "passes/model/skeleton.hpp"

namespace inlane {

inline constexpr NodeIndex kNoLink = std::numeric_limits<NodeIndex>::max();

struct Links {
  Order from;  // by node: its one further parent, or kNoLink
  std::size_t lanes = 0;
};

// Tells which edges a graph implies.
class Implications {
 public:
  // No link may end at a closed node.
  Implications(const Skeleton& graph, std::vector<bool> closed);

  [[nodiscard]] bool is_closed(NodeIndex node) const { return closed_[node]; }
  // True if a path that starts with a full edge leads there. A programmatic edge at the start would not do,
  // since it does not wait for its source to finish.
  [[nodiscard]] bool implies(NodeIndex from, NodeIndex to) const;

 private:
  Dag full_;
  Reachability order_;
  std::vector<bool> closed_;
};

struct LinkProblem {
  const Skeleton& graph;
  const Dag& edges;  // the graph's own, or fewer that imply them
  const Implications& implications;
  std::size_t floor = 1;  // the search ends at so many lanes
  bool thorough = false;  // a small graph also gets a search by trial and error
};

Links find_links(const LinkProblem& problem);

}  // namespace inlane
