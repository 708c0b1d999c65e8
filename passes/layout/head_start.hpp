// The sibling that was created first gets the GPU first. Where a new order takes that from a kernel, node
// priority gives it back.
#pragma once

#include <span>
#include <vector>

#include "capture/graph/graph.hpp"
#include "passes/model/fitted_driver.hpp"

namespace inlane {

inline constexpr std::uint8_t kHighestHeadStart = kFitted.priorities - 1;

// Returns for each node how many steps of priority it needs, were the nodes created in `order`.
std::vector<std::uint8_t> head_starts(const Graph& graph, std::span<const NodeIndex> order);

}  // namespace inlane
