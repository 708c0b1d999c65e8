// Reads only the nodes and edges of a CUgraph.
#pragma once

#include <optional>
#include <vector>

#include "capture/graph/dag.hpp"
#include "capture/streams/recorder.hpp"
#include "capture/support/handle_map.hpp"
#include "plugin/driver/cuda.hpp"

namespace inlane {

// The node count, if each node depends on just the one before it and none is a child graph.
std::optional<std::size_t> plain_chain_length(CUgraph graph);

// The cheapest view of a graph that has its edges.
struct Outline {
  Dag dag;
  std::vector<Handle> nodes;
};
Outline read_outline(CUgraph graph);

struct Shape {
  Graph graph;  // ids and edges only
  std::vector<CUgraphNode> nodes;

  [[nodiscard]] std::vector<Handle> handles() const { return {nodes.begin(), nodes.end()}; }
};
Shape read_shape(CUgraph graph);

}  // namespace inlane
