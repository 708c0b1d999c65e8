#pragma once

#include <optional>

#include "capture/graph.hpp"

namespace inlane {

// Chooses the creation order, and which implied edges to add or drop, for the fewest predicted lanes. Returns
// nothing if it finds no gain.
std::optional<Graph> join_adjacent(const Graph& graph);

// Only chooses the order.
std::optional<Graph> join_adjacent_keeping_edges(const Graph& graph);

}  // namespace inlane
