// Pairs the nodes of two graphs as an update of an executable might.
#pragma once

#include <vector>

#include "capture/graph.hpp"

namespace inlane {

using Topology = std::vector<EdgeList>;  // each node's parents

Topology topology_of(const Graph& graph);

// The driver pairs sinks in an order that it hides, and the rest from there by the order of parents. So
// graphs with several sinks may pair in several ways. This returns up to `most` of them, each with the
// partner in `given` of every node of `known`. It gives up if the effort is out of proportion to the graph.
std::vector<Order> pairings(const Topology& known, const Topology& given, std::size_t most);

}  // namespace inlane
