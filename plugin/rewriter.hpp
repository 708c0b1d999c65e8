// Applies a rewrite to a private clone. The program's own graph is only read.
#pragma once

#include <memory>

#include "plugin/captures.hpp"
#include "plugin/driver.hpp"
#include "plugin/plan.hpp"

namespace inlane {

// The graph is not one that the plan was made for. An update from it would fail without inlane too.
class ShapeMismatch : public driver::Error {
 public:
  ShapeMismatch() : driver::Error("the graph does not have the shape that was planned for") {}
};

// What stands for one of the program's nodes in the clone.
struct Counterpart {
  CUgraphNode node = nullptr;
  CUgraphNode owner = nullptr;         // the program's child-graph node that holds it, if any
  std::shared_ptr<const Plan> body{};  // of a child-graph node
  std::shared_ptr<const Fill> fill{};  // if it is a kernel, and the program's node a memset
};

struct RewrittenClone {
  driver::OwnedGraph graph;
  HandleMap<CUgraphNode, Counterpart> counterparts;
  std::vector<CUgraphNode> added{};
};

// Throws if the driver refuses a step, or if the clone then differs from the plan in any node or edge.
RewrittenClone rewrite_clone(CUgraph graph, const Plan& plan, const CaptureNotes* notes = nullptr);

// For an update that pairs nodes by topology. The graph may have been created in another order, and the clone
// keeps that order. Only the driver can tell which pairing is right: guess 0 is the likeliest, and further
// ones follow until the result is empty.
RewrittenClone edit_clone(CUgraph graph, const Plan& plan, const CaptureNotes* notes, std::size_t guess);

// Carries the whole plan out on the graph itself. The result owns no graph.
RewrittenClone rewrite_in_place(CUgraph graph, const Plan& plan);

// Only adds the plan's nodes and edges, and to the graph itself. Returns all its nodes.
std::vector<CUgraphNode> edit_in_place(CUgraph graph, const Plan& plan, std::span<const StrayNote> strays);

}  // namespace inlane
