#include "plugin/graph_hooks.hpp"

#include <utility>

#include "plugin/process.hpp"
#include "plugin/strays.hpp"

namespace inlane {
namespace {

// All that is known of one graph.
struct Belongings {
  decltype(Captures::finished)::node_type capture;
  Rewrites::TakenNames rewrites;
  GraphFactsMap::node_type facts;
};

Belongings take_belongings(CUgraph graph) noexcept {
  Belongings taken;
  if (Process* state = existing_process()) {
    guarded([&] {
      taken.capture =
          state->captures.with([&](Captures& captures) { return captures.finished.extract(graph); });
      taken.rewrites =
          state->rewrites.with([&](Rewrites& rewrites) { return rewrites.take_made_from(graph); });
      taken.facts = state->graphs.with([&](GraphFactsMap& all) { return all.extract(graph); });
    });
  }
  return taken;
}

template <class ByNode>
ByNode with_new_handles(const ByNode& entries, const std::unordered_map<Handle, Handle>& counterpart) {
  ByNode result;
  for (const auto& [node, entry] : entries) {
    if (const auto found = counterpart.find(node); found != counterpart.end()) {
      result.emplace(found->second, entry);
    }
  }
  return result;
}

void carry_over(Process& state, CUgraph graph, CUgraph clone) {
  state.graphs.with([&](GraphFactsMap& all) {
    if (const auto found = all.find(graph); found != all.end()) {
      all.emplace(clone, GraphFacts(found->second));
    }
  });
  const std::optional<FinishedCapture> capture = state.captures.with([&](const Captures& captures) {
    const auto found = captures.finished.find(graph);
    return found == captures.finished.end() ? std::nullopt : std::optional(found->second);
  });
  if (!capture) {
    return;
  }
  std::unordered_map<Handle, Handle> counterpart;
  for (CUgraphNode node : driver::nodes(graph)) {
    counterpart.emplace(node, driver::find_in_clone(node, clone));
  }
  state.captures.with(
      [&](Captures& captures) { captures.finished[clone] = translated(*capture, counterpart); });
}

}  // namespace

FinishedCapture translated(FinishedCapture capture, const std::unordered_map<Handle, Handle>& counterpart) {
  capture.record = capture.record.translated(counterpart);
  if (capture.notes) {
    const CaptureNotes& notes = *capture.notes;
    capture.notes = std::make_shared<const CaptureNotes>(
        CaptureNotes{with_new_handles(notes.nodes, counterpart), notes.strays,
                     with_new_handles(notes.added, counterpart), notes.findings});
  }
  return capture;
}

void forget_graph(CUgraph graph) noexcept { take_belongings(graph); }

CUresult create_graph(Next<CUgraph*, unsigned> next, CUgraph* graph, unsigned flags) {
  const CUresult status = next(graph, flags);
  if (status == CUDA_SUCCESS) {
    forget_graph(*graph);
  }
  return status;
}

CUresult clone_graph(Next<CUgraph*, CUgraph> next, CUgraph* clone, CUgraph graph) {
  std::optional<GraphLocks::Hold> hold;
  guarded([&] { hold.emplace(process().graph_locks, graph); });
  const CUresult status = next(clone, graph);
  if (Process* state = existing_process(); state != nullptr && status == CUDA_SUCCESS) {
    forget_graph(*clone);
    guarded([&] { carry_over(*state, graph, *clone); });
  }
  return status;
}

CUresult destroy_graph(Next<CUgraph> next, CUgraph graph) {
  // Taken out first: once the driver has freed the handle, another thread may be given it.
  Belongings belongings = take_belongings(graph);
  const CUresult status = next(graph);
  if (Process* state = existing_process(); state != nullptr && status != CUDA_SUCCESS) {
    guarded([&] {
      state->captures.with(
          [&](Captures& captures) { captures.finished.insert(std::move(belongings.capture)); });
      state->rewrites.with([&](Rewrites& rewrites) { rewrites.put(std::move(belongings.rewrites)); });
      state->graphs.with([&](GraphFactsMap& all) { all.insert(std::move(belongings.facts)); });
    });
  }
  return status;
}

CUresult destroy_node(Next<CUgraphNode> next, CUgraphNode node) {
  // Forgotten first, for the same reason. The driver only refuses to destroy nodes of graphs that it cannot
  // clone, and those have no rewrite to lose.
  if (Process* state = existing_process()) {
    guarded([&] {
      state->rewrites.with([&](Rewrites& rewrites) { rewrites.forget(node); });
      state->captures.with([&](Captures& captures) {
        for (auto& [graph, capture] : captures.finished) {
          capture.lost_nodes = capture.lost_nodes || capture.record.stream_of.contains(node);
          capture.record.forget(node);
        }
      });
    });
  }
  return next(node);
}

CUresult embed_graph(Next<CUgraphNode*, CUgraph, const CUgraphNode*, size_t, CUgraph> next, CUgraphNode* node,
                     CUgraph graph, const CUgraphNode* parents, size_t count, CUgraph child) {
  std::optional<GraphLocks::Hold> hold;
  guarded([&] { hold.emplace(process().graph_locks, child); });
  const CUresult status = next(node, graph, parents, count, child);
  if (status == CUDA_SUCCESS) {
    note_embedded(child);
  }
  return status;
}

void note_embedded(CUgraph child) noexcept {
  if (Process* state = existing_process()) {
    guarded([&] {
      report_strays(*state, child, state->finished_capture(child, false),
                    "the graph became a child of another, where no repair reaches it");
    });
  }
}

CUresult retain_user_object(Next<CUgraph, CUuserObject, unsigned, unsigned> next, CUgraph graph,
                            CUuserObject object, unsigned count, unsigned flags) {
  const CUresult status = next(graph, object, count, flags);
  if (status == CUDA_SUCCESS) {
    guarded([&] {
      process().graphs.with([&](GraphFactsMap& all) { all[graph].user_objects[object] += count; });
    });
  }
  return status;
}

CUresult release_user_object(Next<CUgraph, CUuserObject, unsigned> next, CUgraph graph, CUuserObject object,
                             unsigned count) {
  const CUresult status = next(graph, object, count);
  if (status == CUDA_SUCCESS) {
    guarded([&] {
      process().graphs.with([&](GraphFactsMap& all) {
        auto& objects = all[graph].user_objects;
        if (unsigned& held = objects[object]; held > count) {
          held -= count;
        } else {
          objects.erase(object);
        }
      });
    });
  }
  return status;
}

}  // namespace inlane
