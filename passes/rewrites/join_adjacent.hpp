#pragma once

#include <optional>

#include "capture/graph/graph.hpp"

namespace inlane {

// Creates side work right before the join that needs it, as engineers do by hand, so that the main chain
// stays on one lane. Kernels that lose their place get a head start. Returns nothing if that saves no lane.
std::optional<Graph> join_adjacent(const Graph& graph);

// The same order, with no head starts.
std::optional<Graph> join_adjacent_order(const Graph& graph);

}  // namespace inlane
