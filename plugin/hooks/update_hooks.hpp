// Hooks that update a whole executable from another graph.
#pragma once

#include "plugin/driver/next.hpp"

namespace inlane {

CUresult update_by_creation_order(Next<CUgraphExec, CUgraph, CUgraphNode*, CUgraphExecUpdateResult*> next,
                                  CUgraphExec executable, CUgraph graph, CUgraphNode* error_node,
                                  CUgraphExecUpdateResult* result);

// A new creation order keeps all that this form pairs nodes by (see passes/pipeline/verifier.hpp), so it only
// repeats the other edits.
CUresult update_by_topology(Next<CUgraphExec, CUgraph, CUgraphExecUpdateResultInfo*> next,
                            CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* result);

}  // namespace inlane
