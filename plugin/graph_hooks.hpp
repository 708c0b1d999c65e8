// Hooks on the life of graphs and nodes. The driver reuses handles, so what is known of one has to end with
// it.
#pragma once

#include "plugin/captures.hpp"
#include "plugin/next.hpp"

namespace inlane {

CUresult create_graph(Next<CUgraph*, unsigned> next, CUgraph* graph, unsigned flags);
CUresult clone_graph(Next<CUgraph*, CUgraph> next, CUgraph* clone, CUgraph graph);
CUresult destroy_graph(Next<CUgraph> next, CUgraph graph);
CUresult embed_graph(Next<CUgraphNode*, CUgraph, const CUgraphNode*, size_t, CUgraph> next, CUgraphNode* node,
                     CUgraph graph, const CUgraphNode* parents, size_t count, CUgraph child);
CUresult destroy_node(Next<CUgraphNode> next, CUgraphNode node);

// The handle now names a new graph. The old one may have ended unseen, as the body of a node does.
void forget_graph(CUgraph graph) noexcept;

// The same capture, for a graph whose nodes have other handles.
FinishedCapture translated(FinishedCapture capture, const std::unordered_map<Handle, Handle>& counterpart);

}  // namespace inlane
