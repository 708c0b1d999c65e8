// Reads a CUgraph into a Graph.
#pragma once

#include <optional>
#include <vector>

#include "capture/shared_memory.hpp"
#include "plugin/captures.hpp"
#include "plugin/watches.hpp"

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

struct ReadOptions {
  const FinishedCapture* capture = nullptr;
  AddressRanges shared{};
  bool all_attributes = false;            // also those that only a recording or a check shows
  bool accesses = false;                  // with strays and call sites
  std::vector<Watch>* watches = nullptr;  // to be filled in; needs `accesses`
  bool bare = false;  // only what link-lanes needs: no forks and joins, and of a kernel just its kind
};

// As they stand now, since a buffer may have been freed after the call.
std::vector<Stray> strays_of(const FinishedCapture& capture);

Graph read_graph(CUgraph graph, const ReadOptions& options);

}  // namespace inlane
