#include "plugin/proof.hpp"

#include <utility>

#include "plugin/graph_reader.hpp"
#include "plugin/late_repairs.hpp"

namespace inlane {
namespace {

// While a stray waits, the arguments of every launch are read. A program that neither captures nor replays
// again must not pay for that for good.
constexpr std::uint32_t kMostCallsWhileWaiting = 10'000;

template <class Change>
void change_ledger(Process& state, Change change) {
  const bool wait_ended = state.ledger.with([&](StrayLedger& ledger) {
    const std::uint64_t before = ledger.waits_ended();
    change(ledger);
    attention::set(attention::kProof, ledger.is_watching());
    return ledger.waits_ended() != before;
  });
  if (wait_ended) {
    settle_waiting(state);
  }
}

std::shared_ptr<const cuuint64_t> id_in_ledger(Process& state, cuuint64_t capture_id) {
  return {new cuuint64_t(capture_id), [&state](const cuuint64_t* given) {
            const std::unique_ptr<const cuuint64_t> id(given);
            guarded([&] { state.ledger.with([&](StrayLedger& ledger) { ledger.forget(*id); }); });
          }};
}

}  // namespace

void gather_proof(Process& state, CUgraph graph, cuuint64_t capture_id) {
  const FinishedCapture capture = state.finished_capture(graph, false);
  const bool strays = has_strays(capture);
  if (!state.settings.runs(kScratchStream) || (!strays && !attention::is_due(attention::kProof))) {
    return;
  }
  // Notes on the nodes of a capture without strays only exist under the checks, which must not change a
  // repair.
  const Graph read = read_graph(graph, {.capture = strays ? &capture : nullptr, .accesses = true});
  if (strays) {
    const std::shared_ptr<const cuuint64_t> id = id_in_ledger(state, capture_id);
    state.captures.with([&](Captures& captures) { captures.finished.at(graph).ledger_id = id; });
    state.calls_while_waiting = 0;
  }
  change_ledger(state, [&](StrayLedger& ledger) { ledger.add(capture_id, read); });
}

bool may_be_proven(Process& state, const FinishedCapture& capture) {
  return capture.ledger_id && state.ledger.with([&](const StrayLedger& ledger) {
    return ledger.may_be_proven(*capture.ledger_id);
  });
}

void note_use_outside_captures(Process& state, const Call& call) {
  const bool waited_enough = ++state.calls_while_waiting > kMostCallsWhileWaiting;
  const std::vector<Access> accesses = accesses_of(touches_of(with_function(call)));
  change_ledger(state, [&](StrayLedger& ledger) {
    ledger.note_eager_work(accesses);
    if (waited_enough) {
      ledger.stop_waiting();
    }
  });
}

void note_graph_launch(Process& state) {
  change_ledger(state, [](StrayLedger& ledger) { ledger.note_graph_launch(); });
}

}  // namespace inlane
