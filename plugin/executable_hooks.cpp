#include "plugin/executable_hooks.hpp"

#include <algorithm>
#include <utility>

#include "plugin/instantiation.hpp"
#include "plugin/process.hpp"

namespace inlane {
namespace {

std::optional<Counterpart> counterpart_of(CUgraphExec executable, CUgraphNode node) noexcept {
  Process* state = existing_process();
  if (state == nullptr) {
    return std::nullopt;
  }
  return state->rewrites.with([&](const Rewrites& rewrites) { return rewrites.find(executable, node); });
}

// Replacing a child graph pairs nodes by creation order. So if the executable's child was
// reordered, the new one needs the same plan. Null means that the program's graph is to be passed as it is.
driver::OwnedGraph reordered_like(CUgraphExec executable, CUgraphNode node, CUgraph child) noexcept {
  driver::OwnedGraph result;
  const auto counterpart = counterpart_of(executable, node);
  if (child != nullptr && counterpart && counterpart->body != nullptr &&
      counterpart->body->changes_anything()) {
    guarded_twice([&] { result = rewrite_clone(child, *counterpart->body).graph; });
  }
  return result;
}

}  // namespace

CUresult instantiate(Next<CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t> next, CUgraphExec* executable,
                     CUgraph graph, CUgraphNode* error_node, char* log, size_t log_size) {
  return instantiate_through_passes(executable, graph, 0, [&](CUgraph given) {
    const CUresult status = next(executable, given, error_node, log, log_size);
    if (status != CUDA_SUCCESS &&
        given != graph) {  // leave no trace of the clone for the next attempt to keep
      if (error_node != nullptr) {
        *error_node = nullptr;
      }
      if (log != nullptr && log_size > 0) {
        log[0] = '\0';
      }
    }
    return status;
  });
}

CUresult instantiate(Next<CUgraphExec*, CUgraph, unsigned long long> next, CUgraphExec* executable,
                     CUgraph graph, unsigned long long flags) {
  return instantiate_through_passes(executable, graph, flags,
                                    [&](CUgraph given) { return next(executable, given, flags); });
}

CUresult instantiate(Next<CUgraphExec*, CUgraph, CUDA_GRAPH_INSTANTIATE_PARAMS*> next,
                     CUgraphExec* executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  if (params == nullptr) {
    return next(executable, graph, params);
  }
  const CUDA_GRAPH_INSTANTIATE_PARAMS original = *params;
  return instantiate_through_passes(executable, graph, original.flags, [&](CUgraph given) {
    *params = original;
    return next(executable, given, params);
  });
}

CUresult launch_graph(Next<CUgraphExec, CUstream> next, CUgraphExec executable, CUstream stream) {
  if (Process* state = existing_process(); state != nullptr && state->settings.checks()) {
    guarded([&] { check_watches(*state, executable); });
  }
  const CUresult status = next(executable, stream);
  if (Process* state = existing_process(); state != nullptr && attention::is_due(attention::kSummary)) {
    guarded([&] {
      if (const auto line = state->summary.on_launch(Summary::Clock::now())) {
        state->log.write(LogLevel::kInfo, *line);
      }
    });
  }
  return status;
}

CUresult destroy_executable(Next<CUgraphExec> next, CUgraphExec executable) {
  Process* state = existing_process();
  if (state == nullptr) {
    return next(executable);
  }
  // Taken out first: once the driver has freed the handle, another thread may be given it.
  Rewrites::Entries entries;
  guarded(
      [&] { entries = state->rewrites.with([&](Rewrites& rewrites) { return rewrites.take(executable); }); });
  state->watches.with([&](Watches& all) { all.erase(executable); });
  const CUresult status = next(executable);
  if (status != CUDA_SUCCESS) {
    guarded([&] { state->rewrites.with([&](Rewrites& rewrites) { rewrites.put(std::move(entries)); }); });
  }
  return status;
}

CUgraphNode node_in(CUgraphExec executable, CUgraphNode node) noexcept {
  const auto counterpart = counterpart_of(executable, node);
  return counterpart ? counterpart->node : node;
}

CUgraphNode same_kind_in(CUgraphExec executable, CUgraphNode node) noexcept {
  const auto counterpart = counterpart_of(executable, node);
  return counterpart && !counterpart->fill ? counterpart->node : node;
}

CUresult set_memset(Next<CUgraphExec, CUgraphNode, const CUDA_MEMSET_NODE_PARAMS*, CUcontext> next,
                    CUgraphExec executable, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* params,
                    CUcontext context) {
  drop_watches(executable, node);
  const auto counterpart = counterpart_of(executable, node);
  if (params != nullptr && counterpart && counterpart->fill) {
    return update_fill(executable, counterpart->node, *counterpart->fill, *params);
  }
  return next(executable, counterpart ? counterpart->node : node, params, context);
}

CUresult set_child_graph(Next<CUgraphExec, CUgraphNode, CUgraph> next, CUgraphExec executable,
                         CUgraphNode node, CUgraph child) {
  drop_watches(executable, node);
  const driver::OwnedGraph reordered = reordered_like(executable, node, child);
  return next(executable, node_in(executable, node), reordered ? reordered.get() : child);
}

CUresult set_node_params(Next<CUgraphExec, CUgraphNode, CUgraphNodeParams*> next, CUgraphExec executable,
                         CUgraphNode node, CUgraphNodeParams* params) {
  drop_watches(executable, node);
  if (params != nullptr && params->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    if (const driver::OwnedGraph reordered = reordered_like(executable, node, params->graph.graph)) {
      CUgraphNodeParams replaced = *params;
      replaced.graph.graph = reordered.get();
      return next(executable, node_in(executable, node), &replaced);
    }
  }
  if (params != nullptr && params->type == CU_GRAPH_NODE_TYPE_MEMSET) {
    if (const auto counterpart = counterpart_of(executable, node); counterpart && counterpart->fill) {
      const CUDA_MEMSET_NODE_PARAMS_v2& set = params->memset;
      return update_fill(executable, counterpart->node, *counterpart->fill,
                         {set.dst, set.pitch, set.value, set.elementSize, set.width, set.height});
    }
  }
  return next(executable, same_kind_in(executable, node), params);
}

}  // namespace inlane
