#pragma once

#include <optional>
#include <vector>

#include "capture/graph/graph.hpp"

namespace inlane {

// Adds links, so that work which would open a lane takes over one that has fallen idle. A link is an edge
// that other edges already imply. Where that leaves many lanes, implied edges that open lanes are dropped
// too. Nothing else changes, so neither does what can overlap, or which sibling starts first. Returns nothing
// if no lane can be saved.
std::optional<Graph> link_lanes(const Graph& graph);

// The same, but every edge of the graph stays.
std::optional<Graph> link_lanes_dropping_nothing(const Graph& graph);

// Marks the nodes whose parents the pass leaves as they are.
std::vector<bool> closed_to_links(const Graph& graph);

}  // namespace inlane
