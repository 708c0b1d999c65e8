// Decides whether a rewrite may reach the driver. It trusts nothing that a pass computed.
#pragma once

#include <stdexcept>

#include "capture/graph/graph.hpp"

namespace inlane {

// The predicted lanes of a graph before and after a pass.
struct LaneCounts {
  std::size_t before = 0;
  std::size_t after = 0;
};

class VerifierError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws VerifierError unless `after` is `before` with only implied edges changed, within these limits:
//  - A new edge is a full one, and follows a path that starts with a full edge.
//  - A dropped edge leaves a path of firm edges, and the graph has no allocation nodes.
//  - A node with a programmatic edge keeps its parents.
//  - The lane model predicts fewer lanes.
LaneCounts verify_links(const Graph& before, const Graph& after);

// Throws VerifierError unless `after` is `before` with only its creation order and head starts changed,
// within these limits:
//  - None of several sinks is created again. An update pairs nodes from the sinks, and the driver's order of
//    sinks is hidden and changes when one is replaced.
//  - The driver takes up event nodes, child graphs and nodes that may wait on another GPU in the same order.
//  - No fixed node is created again.
//  - The lane model predicts fewer lanes.
LaneCounts verify_order(const Graph& before, const Graph& after);

// The same limits, but small memsets may have become fill kernels, and there need be no fewer lanes.
void verify_fills(const Graph& before, const Graph& after);

// Throws VerifierError unless `after` is `before` with nothing but work and order added:
//  - Its nodes come first, unchanged and in their order. Each further one is a stray, and none comes twice.
//  - There is no cycle. What a full edge ordered is still ordered, by a path that starts with a full edge.
//  - No edge is programmatic that was not.
//  - Unordered nodes that may wait on another GPU stay unordered.
void verify_added_order(const Graph& before, const Graph& after);

}  // namespace inlane
