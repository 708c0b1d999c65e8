// What the driver lets inlane do to a graph. Each function looks into child graphs too.
#pragma once

#include <optional>
#include <string>

#include "capture/graph/graph.hpp"

namespace inlane {

// Nothing is known of what an edge means to a kind of node that is newer than inlane.
std::optional<std::string> why_not_editable(const Graph& graph);

// Every pass but link-lanes needs a clone.
std::optional<std::string> why_not_clonable(const Graph& graph);

// A graph with allocation nodes takes new edges, and gives none back.
bool can_remove_edges(const Graph& graph);

}  // namespace inlane
