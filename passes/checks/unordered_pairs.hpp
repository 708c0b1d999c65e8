// Finds the pairs of nodes that use one piece of memory with nothing to order them.
#pragma once

#include <vector>

#include "capture/graph/reachability.hpp"
#include "passes/model/skeleton.hpp"

namespace inlane {

// Why a pointer of unknown direction counts as written or read.
enum class Guess : std::uint8_t {
  kNone,
  kFirstTouch,  // its tensor is fresh
  kOperator,    // its PyTorch operator changes no argument
};

// One node's use of one address, as far as it can be judged.
struct NodeUse {
  NodeIndex node = 0;  // in the flat graph
  const Access* access = nullptr;
  Use use = Use::kUnknown;
  Guess guess = Guess::kNone;
};

// The first was recorded first.
using UsePair = std::pair<NodeUse, NodeUse>;

// Whether a schema is believed when it says that a tensor is only read.
enum class Schemas : std::uint8_t { kBelieved, kDoubted };

class UnorderedPairs {
 public:
  // The graph must outlive this and the results.
  explicit UnorderedPairs(const Graph& graph, Schemas schemas = Schemas::kBelieved);

  // One of the two may write what the other uses, or the allocator gave both the same memory. Where several
  // nodes of a branch race with one node, only the last may be listed.
  [[nodiscard]] std::vector<UsePair> racing() const;
  // The two use one address, neither is known to write it, and one might. The list ends at `most` pairs.
  [[nodiscard]] std::vector<UsePair> unjudged(std::size_t most) const;

  // Whether a node that is ordered before `use` has used its memory.
  [[nodiscard]] bool has_value_before(const NodeUse& use) const;

  [[nodiscard]] const Work& work_of(const NodeUse& use) const { return *flat_.work[use.node]; }
  // A node of a child graph goes by the node that holds it.
  [[nodiscard]] const Node& outer(const NodeUse& use) const;

 private:
  template <class Rule>
  void search(std::size_t most, std::vector<UsePair>& pairs) const;

  const Graph& graph_;
  FlatGraph flat_;
  Reachability order_;
  std::vector<NodeUse> uses_;  // in a topological order; empty if the graph is one chain
};

}  // namespace inlane
