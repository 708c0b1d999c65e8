// Finds the nodes of a plan in a graph: the one that it was made for, or one that an update brings.
#pragma once

#include <optional>

#include "plugin/driver/driver.hpp"
#include "plugin/rewrite/plan.hpp"

namespace inlane {

using Nodes = std::vector<CUgraphNode>;

struct Placement {
  CUgraph graph = nullptr;
  SharedPlan plan;
  Nodes nodes;  // by the plan's ids
  std::vector<std::pair<NodeIndex, Placement>> bodies{};

  bool operator==(const Placement& other) const;
};

driver::Parent handle_of(const Edge& edge, const Nodes& nodes);
bool has_parents(CUgraphNode node, const EdgeList& edges, const Nodes& nodes);

// Places the plan on the graph that it was just made for.
Placement place_as_read(CUgraph graph, const SharedPlan& plan);

// Pairs nodes by creation order. The result is empty if the graph then differs from the plan's shape.
std::optional<Placement> place_in_order(CUgraph graph, const SharedPlan& plan);

// The ways in which cuGraphExecUpdate might pair the graph with the plan's. Only the driver can tell which is
// right.
std::vector<Placement> place_by_topology(CUgraph graph, const SharedPlan& plan);

// Whether the driver could take the graph for the result of the plan.
bool looks_edited(CUgraph graph, const Plan& plan);

}  // namespace inlane
