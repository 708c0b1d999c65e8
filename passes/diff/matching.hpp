// Tells which nodes of two graphs are the same: by kernel, launch shape, label and place, and never by
// address.
#pragma once

#include "passes/diff/partners.hpp"

namespace inlane {

// The graphs must have no child graphs; see inlined().
Matching match_nodes(const Graph& a, const Graph& b);

}  // namespace inlane
