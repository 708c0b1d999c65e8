// What the verifier demands of a creation order.
#pragma once

#include <span>
#include <vector>

#include "passes/skeleton.hpp"

namespace inlane {

class OrderRules {
 public:
  explicit OrderRules(const Skeleton& graph);

  // The nodes that may wait on another GPU, and so keep their order.
  [[nodiscard]] const Order& turns() const { return turns_; }

  // The allowed order nearest to `wanted`. It begins with the nodes that must not be created again, and those
  // marked in `stays`.
  [[nodiscard]] Order nearest(std::span<const NodeIndex> wanted, std::vector<bool> stays) const;

 private:
  Order pinned_;
  Order turns_;
  std::vector<bool> takes_turn_;
};

}  // namespace inlane
