// Checks a graph that comes from a file or a pass.
#pragma once

#include "capture/graph/graph.hpp"

namespace inlane {

// Throws InputError unless the graph and its child graphs are well-formed and acyclic.
void validate(const Graph& graph);

}  // namespace inlane
