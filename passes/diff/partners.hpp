// Which nodes of two graphs stand for each other.
#pragma once

#include <limits>

#include "capture/graph/graph.hpp"

namespace inlane {

inline constexpr NodeIndex kUnmatched = std::numeric_limits<NodeIndex>::max();

struct Matching {
  Order of_a;  // each node's partner, or kUnmatched
  Order of_b;
};

}  // namespace inlane
