// The graph that the driver behaves as if it made of the program's, before it hands out lanes: empty nodes
// go, and helper nodes leave each kernel at most two kernels to start. This was inferred from traces, and the
// order within every list matters to the result.
#pragma once

#include <boost/container/small_vector.hpp>
#include <vector>

#include "capture/dag.hpp"

namespace inlane {

struct DriverView {
  using List = boost::container::small_vector<NodeIndex, 2>;
  struct Vertex {
    List children;
    bool chained = false;  // a kernel whose parents are all kernels, or a helper
  };
  std::vector<Vertex> vertices;  // the graph's nodes, then the helpers
  Order order;                   // in which lanes are handed out; it lacks the empty nodes that went
};

// `creation` lists the nodes in the order in which they are created. Throws InputError on a cycle.
DriverView driver_view(const FlatGraph& graph, std::span<const NodeIndex> creation);

}  // namespace inlane
