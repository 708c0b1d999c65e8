// Reads a CUgraph into a Graph.
#pragma once

#include <optional>
#include <vector>

#include "capture/recorder.hpp"
#include "capture/shared_memory.hpp"
#include "plugin/cuda.hpp"

namespace inlane {

// The node count, if each node depends on just the one before it and none is a child graph.
std::optional<std::size_t> plain_chain_length(CUgraph graph);

struct Shape {
  Graph graph;  // ids and edges only
  std::vector<CUgraphNode> nodes;

  [[nodiscard]] std::vector<Handle> handles() const { return {nodes.begin(), nodes.end()}; }
};
Shape read_shape(CUgraph graph);

struct ReadOptions {
  const CaptureRecord* capture = nullptr;
  AddressRanges shared;
  bool all_attributes = false;  // also those that only a recording shows
};
Graph read_graph(CUgraph graph, const ReadOptions& options);

}  // namespace inlane
