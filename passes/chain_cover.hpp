// Covers a graph by as few chains as possible. Each chain is meant to become one lane.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "capture/dag.hpp"

namespace inlane {

// The steps that a chain may take besides the graph's own edges.
struct Shortcuts {
  const Dag& paths;                 // a chain may skip along any path of these edges
  const std::vector<bool>& closed;  // by node: no shortcut may end here
};

class ChainCover {
 public:
  static constexpr NodeIndex kNone = std::numeric_limits<NodeIndex>::max();

  // Follows the edges whose ends are in the same group, such as a stream or a lane.
  ChainCover(const Dag& dag, std::span<const std::uint32_t> group);

  // Joins and recombines chains until no cover has fewer. False if it gave up, since the effort was out of
  // proportion to the graph.
  bool minimize(const Dag& dag, const Shortcuts* shortcuts = nullptr);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] NodeIndex next(NodeIndex node) const { return next_[node]; }
  [[nodiscard]] NodeIndex previous(NodeIndex node) const { return previous_[node]; }

 private:
  class Search;

  Order next_;
  Order previous_;
  std::size_t size_;
};

}  // namespace inlane
