// Answers whether one node is ordered before another, without building the transitive closure.
#pragma once

#include <span>
#include <vector>

#include "capture/graph/dag.hpp"

namespace inlane {

// The nodes are covered by chains, about as many as the graph is wide, and each node knows how much of every
// chain lies before it.
class Reachability {
 public:
  // Starts with no nodes, for a graph that is added node by node.
  explicit Reachability(std::size_t size) : entries_(size) {}
  explicit Reachability(const Dag& dag);

  // The parents must have been added.
  void add(NodeIndex node, std::span<const NodeIndex> parents);

  // A node reaches itself.
  [[nodiscard]] bool reaches(NodeIndex from, NodeIndex to) const;
  [[nodiscard]] bool ordered(NodeIndex a, NodeIndex b) const { return reaches(a, b) || reaches(b, a); }
  [[nodiscard]] const std::vector<Order>& chains() const { return chains_; }

 private:
  struct Mark {
    std::uint32_t chain = 0;
    std::uint32_t length = 0;  // of the chain, up to and including a node
  };
  struct Entry {
    Mark own;
    // Its marks of other chains, sorted by chain. They are shared along a stretch with no join.
    std::size_t first = 0;
    std::size_t count = 0;
  };

  [[nodiscard]] bool ends_chain(const Mark& mark) const { return chains_[mark.chain].size() == mark.length; }
  [[nodiscard]] std::span<const Mark> others(const Entry& entry) const {
    return std::span(marks_).subspan(entry.first, entry.count);
  }
  void append_merged_complete(std::span<const NodeIndex> parents);
  void append_merged(std::span<const NodeIndex> parents);

  std::vector<Entry> entries_;
  std::vector<Mark> marks_;
  std::vector<Order> chains_;
  std::vector<std::uint32_t> longest_;  // by chain, and 0 between merges
  std::vector<std::uint32_t> met_;      // the chains of the merge under way
};

}  // namespace inlane
