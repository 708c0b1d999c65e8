// Tells which nodes of two graphs are the same: by kernel, launch shape, label and place, and never by
// address.
#pragma once

#include <limits>

#include "capture/graph.hpp"

namespace inlane {

inline constexpr NodeIndex kUnmatched = std::numeric_limits<NodeIndex>::max();

struct Matching {
  Order of_a;  // each node's partner, or kUnmatched
  Order of_b;
};

// The graphs must have no child graphs; see inlined().
Matching match_nodes(const Graph& a, const Graph& b);

}  // namespace inlane
