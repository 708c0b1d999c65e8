// Keeps the process's ledger of proof (see passes/stray_ledger.hpp) up with what the program does.
#pragma once

#include "plugin/calls.hpp"
#include "plugin/process.hpp"

namespace inlane {

// For a capture that has just ended, and is among the finished ones.
void gather_proof(Process& state, CUgraph graph, cuuint64_t capture_id);

bool may_be_proven(Process& state, const FinishedCapture& capture);

// These two are only needed while attention::kProof is due.
void note_use_outside_captures(Process& state, const Call& call);
void note_graph_launch(Process& state);

}  // namespace inlane
