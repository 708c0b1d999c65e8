#include "plugin/lifecycle/proof.hpp"

#include "plugin/lifecycle/late_repairs.hpp"
#include "plugin/read/graph_reader.hpp"

namespace inlane {

void gather_proof(Process& state, CUgraph graph, cuuint64_t capture_id) {
  const FinishedCapture capture = state.captures.finished(graph, false);
  const bool strays = has_strays(capture);
  if (!state.settings.runs(kScratchStream) || (!strays && !fast_path::is_barred(fast_path::kProof))) {
    return;
  }
  // Notes on the nodes of a capture without strays only exist under the checks, which must not change a
  // repair.
  const Graph read = read_graph(graph, {.capture = strays ? &capture : nullptr, .accesses = true});
  if (strays) {
    state.captures.set_ledger_id(graph, state.strays.new_ledger_id(capture_id));
  }
  if (state.strays.note_capture(capture_id, read)) {
    settle_waiting(state);
  }
}

KnownWrites writes_for_proof(Process& state, CUgraph graph, const FinishedCapture& capture,
                             std::uint32_t number) {
  // Reading every graph would slow every program. But a model's first pieces may come before its first stray.
  constexpr std::uint32_t kFirstGraphs = 16;
  constexpr std::size_t kLargestPiece = 256;
  const auto is_first_piece = [&] {
    return number != 0 && number <= kFirstGraphs &&
           driver::first_nodes(graph, kLargestPiece + 1).size() <= kLargestPiece;
  };
  if (!state.settings.runs(kScratchStream) ||
      !(fast_path::is_barred(fast_path::kProof) || is_first_piece())) {
    return nullptr;
  }
  auto writes = possible_writes(read_graph(graph, {.accesses = true}),
                                has_strays(capture) ? strays_of(capture) : std::vector<Stray>());
  return writes ? std::make_shared<const std::vector<Access>>(*std::move(writes)) : nullptr;
}

void note_use_outside_captures(Process& state, const Call& call) {
  if (state.strays.note_eager_work(accesses_of(touches_of(call)))) {
    settle_waiting(state);
  }
}

void note_graph_launch(Process& state, CUgraphExec executable) {
  KnownWrites writes;
  state.executables.with_entry(executable, [&](const Executables::Entry& entry) { writes = entry.writes; });
  if (state.strays.note_graph_launch(writes.get())) {
    settle_waiting(state);
  }
}

}  // namespace inlane
