// Pairs the nodes of two graphs as an update of an executable might. The driver pairs sinks in an order that
// it hides, and the rest from there by the order of parents. So graphs whose sinks look alike pair in several
// ways.
#pragma once

#include <limits>
#include <vector>

#include "capture/graph/graph.hpp"

namespace inlane {

using Topology = std::vector<EdgeList>;  // each node's parents

inline constexpr NodeIndex kUnpaired = std::numeric_limits<NodeIndex>::max();
inline constexpr std::size_t kMostPairings = 24;  // enough for four sinks that look alike

Topology topology_of(const Graph& graph);

// Each result has the partner in `given` of every node of `known`. There is none if the driver can have none.
// If there are more than kMostPairings to try, the last one is partial: it has the nodes that pair alike in
// all of them, and kUnpaired for the rest.
std::vector<Order> pairings(const Topology& known, const Topology& given);

// The nodes whose partners cannot be found with `tries` pairings. An edit to one of them could not be
// repeated on the graph that an update brings.
std::vector<bool> ambiguous_nodes(const Topology& topology, std::size_t tries);

}  // namespace inlane
