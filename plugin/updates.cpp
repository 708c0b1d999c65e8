#include "plugin/updates.hpp"

#include <functional>

#include "capture/kernel_name.hpp"
#include "plugin/failures.hpp"
#include "plugin/graph_reader.hpp"
#include "plugin/process.hpp"
#include "plugin/strays.hpp"

namespace inlane {
namespace {

// Whether the new capture made the same slips, in the same places, as the one that was repaired.
bool has_same_strays(const FinishedCapture& capture, const Plan& plan) {
  const auto same = [](const Stray& a, const Stray& b) {
    const auto facts = [](const Stray& stray) {
      return std::tuple(stray.position, stray.work.kind, stray.work.may_wait, stray.stream,
                        stray.other_thread, stray.temporary, stray.obstacle.empty(),
                        plain_name(stray.work.name));
    };
    return facts(a) == facts(b);
  };
  return has_strays(capture) && capture.notes->added.empty() &&
         std::ranges::equal(strays_of(capture), plan.strays, same);
}

void own_nodes(const RewrittenClone& clone, std::initializer_list<CUgraphNode*> nodes) {
  for (CUgraphNode* node : nodes) {
    if (node != nullptr && clone.graph) {
      auto entries = clone.counterparts.entries();
      const auto own = std::ranges::find(entries, *node, [](const auto& entry) { return entry.second.node; });
      *node = own == entries.end() ? nullptr : own->first;
    }
  }
}

void watch_anew(Process& state, CUgraphExec executable, CUgraph graph, const FinishedCapture& capture) {
  std::vector<Watch> watches;
  // The old ones go even if the new ones cannot be read.
  guarded([&] { read_graph(graph, {&capture, {}, false, true, &watches}); });
  state.watches.with([&](Watches& all) {
    all[executable].watches = std::move(watches);
    all[executable].frees.reset();
  });
}

void report_update(Process& state, CUgraphExec executable, CUgraph graph, const FinishedCapture& capture,
                   bool repaired) {
  if (state.settings.checks()) {
    watch_anew(state, executable, graph, capture);
  }
  if (!repaired) {
    report_unrepaired(state, graph, capture, "the graph updates an executable, which cannot gain nodes");
  }
  publish_dropped(state, capture);
}

// Empty if the graph does not fit the plan.
RewrittenClone clone_for_update(Process& state, CUgraph graph, const Plan& plan, const CaptureNotes* notes,
                                bool by_creation_order) {
  if (plan.edits_anything() && plan.added.empty()) {
    state.log.write_once(
        LogLevel::kInfo, "updates through a clone",
        "an executable whose edges or memsets were changed is updated through a clone, which "
        "takes longer. If that is frequent, run with --passes +keep-edges,-memset-kernel.");
  }
  try {
    return by_creation_order ? rewrite_clone(graph, plan, notes) : edit_clone(graph, plan, notes, 0);
  } catch (const ShapeMismatch&) {
    // Programs try updates to find out whether they fit. Only a repair can be to blame if one does not.
    if (!plan.added.empty()) {
      throw;
    }
    return {};
  }
}

// A refused update changes nothing, so it can be tried again.
void try_other_pairings(CUgraph graph, const Plan& plan, const std::function<CUresult(CUgraph)>& attempt,
                        RewrittenClone& clone, CUresult& status) {
  constexpr std::size_t kMostGuesses = 25;  // enough for four sinks that look alike
  for (std::size_t guess = 1; status == CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE && guess < kMostGuesses;
       ++guess) {
    RewrittenClone other;
    guarded_twice([&] { other = edit_clone(graph, plan, nullptr, guess); });
    if (!other.graph) {
      return;
    }
    clone = std::move(other);
    status = attempt(clone.graph.get());
  }
}

CUresult update(CUgraphExec executable, CUgraph graph, bool by_creation_order,
                std::initializer_list<CUgraphNode*> error_nodes,
                const std::function<CUresult(CUgraph)>& attempt) {
  Process* state = existing_process();
  if (state == nullptr || graph == nullptr) {
    return attempt(graph);
  }
  FinishedCapture capture;
  Rewrites::Repair repair;
  std::shared_ptr<const Plan> plan;
  RewrittenClone clone;
  bool repaired = false;
  guarded_twice([&] {
    plan = state->rewrites.with([&](const Rewrites& rewrites) {
      repair = rewrites.repair_of(executable);
      return rewrites.plan_of(executable);
    });
    capture = state->finished_capture(graph, state->settings.checks());
    if (plan && (by_creation_order || plan->edits_anything())) {
      // Without new strays to take their places, the added nodes keep their old work and are disabled.
      repaired = !repair.nodes.empty() && has_same_strays(capture, *plan);
      clone = clone_for_update(*state, graph, *plan, (repaired ? capture.notes : repair.notes).get(),
                               by_creation_order);
    }
  });
  CUresult status = attempt(clone.graph ? clone.graph.get() : graph);
  if (clone.graph && !by_creation_order && plan->added.empty()) {
    try_other_pairings(graph, *plan, attempt, clone, status);
  }
  if (status != CUDA_SUCCESS) {
    own_nodes(clone, error_nodes);
    return status;
  }
  guarded_twice([&] {
    for (CUgraphNode node : repair.nodes) {
      driver::set_enabled(executable, node, repaired || !clone.graph);
    }
  });
  guarded([&] { report_update(*state, executable, graph, capture, repaired); });
  return status;
}

}  // namespace

CUresult update_by_creation_order(Next<CUgraphExec, CUgraph, CUgraphNode*, CUgraphExecUpdateResult*> next,
                                  CUgraphExec executable, CUgraph graph, CUgraphNode* error_node,
                                  CUgraphExecUpdateResult* result) {
  return update(executable, graph, true, {error_node},
                [&](CUgraph given) { return next(executable, given, error_node, result); });
}

CUresult update_by_topology(Next<CUgraphExec, CUgraph, CUgraphExecUpdateResultInfo*> next,
                            CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* result) {
  if (result == nullptr) {
    return next(executable, graph, result);
  }
  return update(executable, graph, false, {&result->errorNode, &result->errorFromNode},
                [&](CUgraph given) { return next(executable, given, result); });
}

}  // namespace inlane
