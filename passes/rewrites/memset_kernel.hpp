#pragma once

#include <optional>

#include "capture/graph/graph.hpp"

namespace inlane {

// Puts a fill kernel in the place of each small memset of the device's own memory.
std::optional<Graph> memset_kernel(const Graph& graph);

// What stands for the memset, or nothing if the pass leaves such work alone.
std::optional<Work> as_fill(const Work& work);

// How many of the memsets that the pass would replace slow every launch down. One alone makes no difference
// that can be measured, and counts as none.
std::size_t count_costly_memsets(const Graph& graph);

}  // namespace inlane
