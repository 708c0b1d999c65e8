// What the verifier demands of a new creation order.
#pragma once

#include <span>
#include <vector>

#include "passes/model/skeleton.hpp"

namespace inlane {

class OrderRules {
 public:
  // The graph must outlive this.
  explicit OrderRules(const Skeleton& graph);

  // The graph's edges, and one from each node that takes turns to the next. Their topological orders keep
  // turns.
  [[nodiscard]] Dag edges_with_turns() const;

  // `wanted`, but beginning with the nodes that must not be created again, and those marked in `stays`.
  // Returns nothing if nodes that take turns would then change places.
  [[nodiscard]] std::optional<Order> nearest(std::span<const NodeIndex> wanted,
                                             std::vector<bool> stays) const;

 private:
  const Skeleton& graph_;
  Order turns_;
};

}  // namespace inlane
