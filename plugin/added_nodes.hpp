// The nodes that a repair added to an executable. The program does not know of them, so it may free their
// buffers, or put its own values there.
#pragma once

#include "plugin/rewriter.hpp"

namespace inlane {

struct Process;

struct AddedNodes {
  std::shared_ptr<CUgraph_st> clone;  // holds `nodes`, and so outlives the program's graph
  Nodes nodes;
  std::shared_ptr<const CaptureNotes> notes;    // of the strays that they were last made from
  std::vector<Touch> needed;                    // empty while they are switched off
  std::optional<std::uint64_t> frees;           // the process's count, at the last look
  std::shared_ptr<const cuuint64_t> ledger_id;  // of their capture; null while they are switched off
  std::string graph_name;
};

// Takes the clone's graph, if the plan adds nodes.
AddedNodes keep_added_nodes(Process& state, const Plan& plan, const FinishedCapture& capture,
                            RewrittenClone& clone, std::string graph_name);

// After an update. `capture` holds the strays that it brought for the nodes, or is empty to switch them off.
void renew_added_nodes(Process& state, CUgraphExec executable, const Plan& plan, const AddedNodes& added,
                       FinishedCapture capture);

// Before a launch.
void switch_off_if_harmful(Process& state, CUgraphExec executable);

}  // namespace inlane
