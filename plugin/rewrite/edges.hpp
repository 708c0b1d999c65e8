// Gives a graph the edges of a plan.
#pragma once

#include "plugin/rewrite/placement.hpp"

namespace inlane {

std::vector<driver::Arc> handles_of(std::span<const Plan::Arc> arcs, const Nodes& nodes);

// Leaves child graphs alone. Throws if the driver refuses a step.
void edit_edges(CUgraph graph, const Plan& plan, const Nodes& nodes);
// Throws unless every node that the plan changes has the planned parents.
void check_edges(const Plan& plan, const Nodes& nodes);

}  // namespace inlane
