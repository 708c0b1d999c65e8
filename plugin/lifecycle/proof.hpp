// Keeps the process's ledger of proof (see passes/strays/stray_ledger.hpp) up with what the program does.
#pragma once

#include "plugin/read/calls.hpp"
#include "plugin/state/process.hpp"

namespace inlane {

// Shows the ledger a capture that has just ended. It must be among the finished ones already.
void gather_proof(Process& state, CUgraph graph, cuuint64_t capture_id);

// Reads what the graph may write, if a proof may come to depend on that. `number` counts the process's
// instantiations, and is 0 for an update.
KnownWrites writes_for_proof(Process& state, CUgraph graph, const FinishedCapture& capture,
                             std::uint32_t number);

// These two are only needed while fast_path::kProof is due. The call has been through with_function().
void note_use_outside_captures(Process& state, const Call& call);
void note_graph_launch(Process& state, CUgraphExec executable);

}  // namespace inlane
