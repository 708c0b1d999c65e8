// Hooks on the life of graphs and nodes. The driver reuses handles, so what is known of one has to end with
// it.
#pragma once

#include <tuple>

#include "plugin/driver/next.hpp"
#include "plugin/state/captures.hpp"

namespace inlane {

CUresult create_graph(Next<CUgraph*, unsigned> next, CUgraph* graph, unsigned flags);
CUresult clone_graph(Next<CUgraph*, CUgraph> next, CUgraph* clone, CUgraph graph);
CUresult destroy_graph(Next<CUgraph> next, CUgraph graph);
CUresult embed_graph(Next<CUgraphNode*, CUgraph, const CUgraphNode*, size_t, CUgraph> next, CUgraphNode* node,
                     CUgraph graph, const CUgraphNode* parents, size_t count, CUgraph child);
CUresult retain_user_object(Next<CUgraph, CUuserObject, unsigned, unsigned> next, CUgraph graph,
                            CUuserObject object, unsigned count, unsigned flags);
CUresult release_user_object(Next<CUgraph, CUuserObject, unsigned> next, CUgraph graph, CUuserObject object,
                             unsigned count);
CUresult destroy_node(Next<CUgraphNode> next, CUgraphNode node);

void note_embedded(CUgraph child) noexcept;

// The node's parameters are the last argument in every form.
template <class... Args>
CUresult add_any_node(Next<Args...> next, Args... args) {
  const CUresult status = next(args...);
  const CUgraphNodeParams* params = std::get<sizeof...(Args) - 1>(std::tuple(args...));
  if (status == CUDA_SUCCESS && params->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    note_embedded(params->graph.graph);
  }
  return status;
}

// The handle now names a new graph. The old one may have ended unseen, as the body of a node does.
void forget_graph(CUgraph graph) noexcept;

}  // namespace inlane
