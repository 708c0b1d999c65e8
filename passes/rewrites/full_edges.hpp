#pragma once

#include <optional>

#include "capture/graph/graph.hpp"

namespace inlane {

// Makes every edge a full one, so that no kernel starts before its parents have finished.
std::optional<Graph> full_edges(const Graph& graph);

}  // namespace inlane
