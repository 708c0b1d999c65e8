// The graph that the driver behaves as if it made of the program's, before it hands out lanes: empty nodes
// go, and helper nodes leave each kernel at most two kernels to start. This was inferred from traces, and the
// order within every list matters to the result.
#pragma once

#include <vector>

#include "capture/graph/dag.hpp"
#include "passes/model/fitted_driver.hpp"

namespace inlane {

// A small memset of one row does not run as a kernel, and costs host time at every launch.
bool is_slow_memset(const Work& work);

// Copies within a device and most memsets run as kernels. All other kinds behave alike.
bool runs_as_kernel(const Work& work);

// Vertices are numbered in creation order, and the helpers come after the graph's nodes.
struct DriverView {
  struct Vertex {
    std::uint32_t first = 0;  // of its children, in `targets`
    std::uint32_t count = 0;
    std::uint32_t parents = 0;
    bool chained = false;  // a kernel whose parents are all kernels, or a helper
  };
  std::vector<Vertex> vertices;
  Order targets;
  Order order;  // in which lanes are handed out; it lacks the empty nodes that went

  [[nodiscard]] std::span<const NodeIndex> children(NodeIndex vertex) const {
    return {targets.data() + vertices[vertex].first, vertices[vertex].count};
  }
};

// The order in which the driver takes up the nodes: that of their creation, except that a node whose parents
// came later follows them as soon as it can. Throws InputError on a cycle.
Order visiting_order(const Dag& dag);

// Returns the view that the driver would have if the nodes were created in `order`. Throws InputError on a
// cycle.
DriverView driver_view(const FlatGraph& graph, std::span<const NodeIndex> order);

}  // namespace inlane
