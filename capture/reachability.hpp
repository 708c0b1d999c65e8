// Answers whether one node is ordered before another, without building the transitive closure.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "capture/dag.hpp"

namespace inlane {

// The nodes are covered by chains, about as many as the graph is wide, and each node knows how much of every
// chain lies before it.
class Reachability {
 public:
  // For a graph that is added node by node.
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
  using Marks = std::vector<Mark>;  // sorted by chain
  struct Entry {
    Mark own;
    std::shared_ptr<const Marks> others;  // shared along a stretch with no join
  };

  [[nodiscard]] bool ends_chain(const Mark& mark) const { return chains_[mark.chain].size() == mark.length; }
  [[nodiscard]] Marks merged(std::span<const NodeIndex> parents) const;

  std::vector<Entry> entries_;
  std::vector<Order> chains_;
};

}  // namespace inlane
