// Keeps the calls that miss an open capture, so that a repair can make nodes of them.
#pragma once

#include "plugin/driver/next.hpp"
#include "plugin/read/calls.hpp"
#include "plugin/state/process.hpp"

namespace inlane {

// The call has run on a stream outside all captures.
void note_stray(Process& state, Stream stream, const Call& call);

// The call is for the legacy stream, and would end a capture on a blocking stream. If the user has
// declared or named it, this returns true: it has been kept instead, and must not be sent.
bool hold_back(Process& state, const Call& call);

// If calls were held back, adds the strays to the program's own graph, which without them would not exist.
// Returns false, after reporting why, if the capture has to fail as it would have.
bool settle_held_back(Process& state, CUgraph graph, FinishedCapture& capture);

Recording read_for_repair(Process& state, CUgraph graph, const FinishedCapture& capture);

// Reports the strays of a graph that is used without being instantiated. `reason` says why only those that
// were held back are in it.
void report_strays(Process& state, CUgraph graph, const FinishedCapture& capture, const std::string& reason);

}  // namespace inlane
