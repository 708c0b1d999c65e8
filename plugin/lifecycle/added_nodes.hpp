// The nodes that a repair added to an executable. The program does not know of them, so it may free their
// buffers, or put its own values there.
#pragma once

#include "plugin/state/process.hpp"

namespace inlane {

// Takes the clone's graph, if the plan adds nodes.
AddedNodes keep_added_nodes(Process& state, const Plan& plan, const FinishedCapture& capture,
                            RewrittenClone& clone, std::string graph_name);

// Brings the nodes up to date after an update. `capture` holds the strays that it brought for the nodes, or
// is empty to switch them off.
void renew_added_nodes(Process& state, CUgraphExec executable, const Plan& plan, const AddedNodes& added,
                       FinishedCapture capture);

// Call it before a launch. It disables the nodes if one of their buffers is gone, or their proof.
void switch_off_if_harmful(Process& state, CUgraphExec executable);

}  // namespace inlane
