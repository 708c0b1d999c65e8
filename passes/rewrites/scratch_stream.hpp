#pragma once

#include <optional>

#include "capture/graph/graph.hpp"

namespace inlane {

// Adds the strays that belong in the graph, each where it would be had it been given its consumer's stream.
// It also follows every earlier node that touches its buffers, and precedes every later one.
std::optional<Graph> scratch_stream(const Graph& graph);

}  // namespace inlane
