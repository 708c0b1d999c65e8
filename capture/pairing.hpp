// Pairs the nodes of two graphs as an update of an executable does.
#pragma once

#include <optional>
#include <vector>

#include "capture/graph.hpp"

namespace inlane {

using Topology = std::vector<std::vector<Edge>>;  // each node's parents

Topology topology_of(const Graph& graph);

// For each node of `known`, its partner in `given`: from the sinks, by the order of parents. The driver hides
// its order of sinks, so each takes the first one that fits. Nothing if that leaves a node without a partner.
std::optional<Order> pair_nodes(const Topology& known, const Topology& given);

}  // namespace inlane
