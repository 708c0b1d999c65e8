#pragma once

#include <optional>

#include "capture/graph.hpp"

namespace inlane {

// Creates side work in the order in which joins need it, so that the driver keeps the main chain on one lane.
// Only the creation order changes, here and in child graphs, and only if fewer lanes are predicted.
std::optional<Graph> join_adjacent(const Graph& graph);

}  // namespace inlane
