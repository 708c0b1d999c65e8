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

}  // namespace

AddedNodes keep_added_nodes(Process& state, const Plan& plan, std::shared_ptr<const CaptureNotes> notes,
                            RewrittenClone& clone, std::string graph_name) {
  AddedNodes added;
  if (!plan.added.empty()) {
    added.needed = needed_by(state, plan, *notes);
    added.notes = std::move(notes);
    added.nodes = std::move(clone.added);
    added.clone = std::move(clone.graph);
    added.graph_name = std::move(graph_name);
    attention::set(attention::kRepairs, true);
  }
  return added;
}

void renew_added_nodes(Process& state, CUgraphExec executable, const Plan& plan, const AddedNodes& added,
                       std::shared_ptr<const CaptureNotes> notes) {
  switch_nodes(executable, added.nodes, notes != nullptr);
  std::vector<Touch> needed = notes ? needed_by(state, plan, *notes) : std::vector<Touch>();
  state.rewrites.with([&](Rewrites& rewrites) {
    if (Rewrites::Entry* entry = rewrites.find(executable)) {
      entry->added.needed = std::move(needed);
      entry->added.frees.reset();
      if (notes) {
        entry->added.notes.swap(notes);
      }
    }
  });
}

void switch_off_if_freed(Process& state, CUgraphExec executable) {
  Nodes nodes;
  std::string graph_name;
  state.rewrites.with([&](Rewrites& rewrites) {
    Rewrites::Entry* entry = rewrites.find(executable);
    if (const std::uint64_t frees = state.frees;
        entry == nullptr || std::exchange(entry->added.frees, frees) == frees) {
      return;
    }
    AddedNodes& added = entry->added;
    if (state.memory.with([&](const Memory& memory) {
          return std::ranges::any_of(added.needed,
                                     [&](const Touch& touch) { return is_freed(memory, touch); });
        })) {
      nodes = added.nodes;
      graph_name = added.graph_name;
      added.needed.clear();
    }
  });
  if (!nodes.empty()) {
    switch_nodes(executable, nodes, false);
    state.log.write(LogLevel::kWarn, "the repair of " + graph_name +
                                         " is switched off, because the program freed a buffer that it uses");
  }
}

}  // namespace inlane
