#pragma once

#include <optional>

#include "passes/diff/partners.hpp"

namespace inlane {

// A rewrite keeps the nodes' ids, so they match a graph with its result exactly, however many edges changed.
// Returns nothing unless `after` could be such a result. Fills and added strays get no partner.
std::optional<Matching> match_by_ids(const Graph& before, const Graph& after);

}  // namespace inlane
