// Applies a rewrite to a private clone. The program's own graph is only read.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "capture/graph.hpp"
#include "plugin/driver.hpp"

namespace inlane {

// A rewrite without the graph's contents, so that it also fits another graph of the same shape.
struct Plan {
  Order order;                  // the program's nodes, in their new creation order
  std::size_t kept = 0;         // those after the first `kept` are created again
  CUcontext context = nullptr;  // for copies and memsets
  std::map<NodeIndex, std::shared_ptr<const Plan>> bodies;  // for every child-graph node

  Plan(const Graph& after, CUcontext capture_context);
  [[nodiscard]] bool changes_anything() const;
};

// What stands for one of the program's nodes in the clone.
struct Counterpart {
  CUgraphNode node = nullptr;
  CUgraphNode owner = nullptr;       // the program's child-graph node that holds it, if any
  std::shared_ptr<const Plan> body;  // of a child-graph node
};

struct RewrittenClone {
  driver::OwnedGraph graph;
  std::unordered_map<CUgraphNode, Counterpart> counterparts;
};

// Throws if the driver refuses a step, or if the clone then differs from the plan in any node or edge.
RewrittenClone rewrite_clone(CUgraph graph, const Plan& plan);

}  // namespace inlane
