#include "plugin/hooks/graph_hooks.hpp"

#include <utility>

#include "plugin/lifecycle/strays.hpp"
#include "plugin/state/process.hpp"

namespace inlane {
namespace {

// All that is known of one graph.
struct Knowledge {
  Captures::Finished::node_type capture;
  Executables::TakenNames names;
  Graphs::All::node_type facts;
};

Knowledge take_knowledge(CUgraph graph) noexcept {
  Knowledge taken;
  if (Process* state = existing_process()) {
    guarded([&] {
      taken.capture = state->captures.take(graph);
      taken.names = state->executables.take_made_from(graph);
      taken.facts = state->graphs.take(graph);
    });
  }
  return taken;
}

void carry_over(Process& state, CUgraph graph, CUgraph clone) {
  state.graphs.carry_over(graph, clone);
  if (!state.captures.has_finished(graph)) {
    return;
  }
  Captures::Successors successors;
  for (CUgraphNode node : driver::nodes(graph)) {
    successors.emplace(node, driver::find_in_clone(node, clone));
  }
  state.captures.carry_over(graph, clone, successors);
}

}  // namespace

void forget_graph(CUgraph graph) noexcept { take_knowledge(graph); }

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
  Knowledge taken = take_knowledge(graph);
  const CUresult status = next(graph);
  if (Process* state = existing_process(); state != nullptr && status != CUDA_SUCCESS) {
    guarded([&] {
      state->captures.put_back(std::move(taken.capture));
      state->executables.put_back(std::move(taken.names));
      state->graphs.put_back(std::move(taken.facts));
    });
  }
  return status;
}

CUresult destroy_node(Next<CUgraphNode> next, CUgraphNode node) {
  // Forgotten first, for the same reason. The driver only refuses to destroy nodes of graphs that it cannot
  // clone, and those have no rewrite to lose.
  if (Process* state = existing_process()) {
    guarded([&] {
      state->executables.forget_node(node);
      state->captures.forget_node(node);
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
      report_strays(*state, child, state->captures.finished(child, false),
                    "the graph became a child of another, where no repair reaches it");
    });
  }
}

CUresult retain_user_object(Next<CUgraph, CUuserObject, unsigned, unsigned> next, CUgraph graph,
                            CUuserObject object, unsigned count, unsigned flags) {
  const CUresult status = next(graph, object, count, flags);
  if (status == CUDA_SUCCESS) {
    guarded([&] { process().graphs.retain(graph, object, count); });
  }
  return status;
}

CUresult release_user_object(Next<CUgraph, CUuserObject, unsigned> next, CUgraph graph, CUuserObject object,
                             unsigned count) {
  const CUresult status = next(graph, object, count);
  if (status == CUDA_SUCCESS) {
    guarded([&] { process().graphs.release(graph, object, count); });
  }
  return status;
}

}  // namespace inlane
