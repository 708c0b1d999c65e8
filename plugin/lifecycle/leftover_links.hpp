// A graph with allocation nodes gives no edge back, so its links stay in it. The program does not know of
// them.
#pragma once

#include "plugin/driver/driver.hpp"
#include "plugin/driver/next.hpp"
#include "plugin/rewrite/plan.hpp"

namespace inlane {

// The plan that leads from the graph as the program knows it to `read`, which is the graph with its links.
SharedPlan plan_of_leftover(CUgraph graph, const Graph& read, std::span<const driver::Arc> links);

// The driver refuses an edge that is there already. These hooks let a link become the program's edge instead.
CUresult add_edges(Next<CUgraph, const CUgraphNode*, const CUgraphNode*, size_t> next, CUgraph graph,
                   const CUgraphNode* from, const CUgraphNode* to, size_t count);
CUresult add_edges(Next<CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*, size_t> next,
                   CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, const CUgraphEdgeData* data,
                   size_t count);

}  // namespace inlane
