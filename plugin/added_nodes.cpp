#include "plugin/added_nodes.hpp"

#include <algorithm>
#include <utility>

#include "plugin/process.hpp"

namespace inlane {
namespace {

bool is_freed(const Memory& memory, const Touch& touch) {
  return memory.map.gone(touch.block, touch.access.address) != nullptr;
}

// A buffer that is gone already is a temporary, and the user asked for the repair in spite of that.
std::vector<Touch> needed_by(Process& state, const Plan& plan, const CaptureNotes& notes) {
  std::vector<Touch> needed;
  state.memory.with([&](const Memory& memory) {
    for (const auto& [id, stray] : plan.added) {
      std::ranges::copy_if(notes.strays.at(stray).touches, std::back_inserter(needed),
                           [&](const Touch& touch) {
                             return touch.block && touch.access.trusted() && !is_freed(memory, touch);
                           });
    }
  });
  return needed;
}

void switch_nodes(CUgraphExec executable, const Nodes& nodes, bool on) {
  guarded_twice([&] {
    for (CUgraphNode node : nodes) {
      driver::set_enabled(executable, node, on);
    }
  });
}

// Returns why the nodes must not run, or null.
const char* harm_of(Process& state, AddedNodes& added) {
  if (added.ledger_id &&
      state.ledger.with([&](const StrayLedger& ledger) { return ledger.is_withdrawn(*added.ledger_id); })) {
    return "its proof no longer holds: the program has written the buffer itself, or dropped the other graph "
           "that fills it. To keep the repair, name the finding's key with --repair";
  }
  const std::uint64_t frees = state.frees;
  const bool freed =
      std::exchange(added.frees, frees) != frees && state.memory.with([&](const Memory& memory) {
        return std::ranges::any_of(added.needed, [&](const Touch& touch) { return is_freed(memory, touch); });
      });
  return freed ? "the program freed a buffer that it uses" : nullptr;
}

}  // namespace

AddedNodes keep_added_nodes(Process& state, const Plan& plan, const FinishedCapture& capture,
                            RewrittenClone& clone, std::string graph_name) {
  AddedNodes added;
  if (!plan.added.empty()) {
    added.needed = needed_by(state, plan, *capture.notes);
    added.notes = capture.notes;
    added.ledger_id = capture.ledger_id;
    added.nodes = std::move(clone.added);
    added.clone = std::move(clone.graph);
    added.graph_name = std::move(graph_name);
    attention::set(attention::kRepairs, true);
  }
  return added;
}

void renew_added_nodes(Process& state, CUgraphExec executable, const Plan& plan, const AddedNodes& added,
                       FinishedCapture capture) {
  std::shared_ptr<const CaptureNotes>& notes = capture.notes;
  switch_nodes(executable, added.nodes, notes != nullptr);
  std::vector<Touch> needed = notes ? needed_by(state, plan, *notes) : std::vector<Touch>();
  state.rewrites.with([&](Rewrites& rewrites) {
    if (Rewrites::Entry* entry = rewrites.find(executable)) {
      entry->added.needed = std::move(needed);
      entry->added.frees.reset();
      entry->added.ledger_id.swap(capture.ledger_id);
      if (notes) {
        entry->added.notes.swap(notes);
      }
    }
  });
}

void switch_off_if_harmful(Process& state, CUgraphExec executable) {
  const char* harm = nullptr;
  AddedNodes added;
  state.rewrites.with([&](Rewrites& rewrites) {
    Rewrites::Entry* entry = rewrites.find(executable);
    harm = entry == nullptr ? nullptr : harm_of(state, entry->added);
    if (harm != nullptr) {
      added = entry->added;
      entry->added.needed.clear();
      entry->added.ledger_id = nullptr;
    }
  });
  if (harm != nullptr) {
    switch_nodes(executable, added.nodes, false);
    state.log.write(LogLevel::kWarn,
                    "the repair of " + added.graph_name + " is switched off, because " + harm);
  }
}

}  // namespace inlane
