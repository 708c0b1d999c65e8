#pragma once

#include <optional>

#include "capture/graph/dag.hpp"
#include "passes/pass.hpp"

namespace inlane {

// Lists parents before their children. Without a seed that is the order of recording; a seed picks the same
// random order on every machine.
Order legal_order(const Dag& dag, Seed seed);

// The graph as one chain of full edges, in a legal `order`. Child graphs stay as they are.
Graph chained(Graph graph, std::span<const NodeIndex> order);

// Runs one node at a time, here and in child graphs. Throws Declined if nodes might then wait for ever.
std::optional<Graph> serialize(const Graph& graph, Seed seed);

}  // namespace inlane
