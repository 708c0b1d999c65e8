// Changing an executable, whole or one node at a time.

#include "tests/standin/objects.hpp"

using namespace standin;

namespace {

using Pairs = std::map<CUgraphNode, CUgraphNode>;  // the new graph's node, the executable's

void refuse(CUgraphExecUpdateResultInfo& info, CUgraphExecUpdateResult why, CUgraphNode node) {
  info = {why, node, nullptr};
  require(false, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
}

int attribute(const Work& work, CUlaunchAttributeID id) {
  return work.attributes.contains(id) ? work.attributes.at(id).priority : 0;  // any member that is one int
}

// One row may become any other. Several must keep their shape.
bool fits_memset(const Work& fresh, const Work& old) {
  const auto shape = [](const CUDA_MEMSET_NODE_PARAMS_v2& set) {
    return set.height == 1 ? std::array<std::size_t, 4>{}
                           : std::array{set.height, set.width, set.pitch, std::size_t{set.elementSize}};
  };
  return fresh.params.type != CU_GRAPH_NODE_TYPE_MEMSET ||
         shape(fresh.params.memset) == shape(old.params.memset);
}

void check_compatible(const CUgraphExec_st& executable, CUgraphNode fresh, CUgraphNode old,
                      CUgraphExecUpdateResultInfo& info) {
  const auto differ = [&](CUlaunchAttributeID id) {
    return attribute(fresh->work, id) != attribute(old->work, id);
  };
  const CUgraphNodeType type = fresh->work.params.type;
  if (type != old->work.params.type) {
    refuse(info, CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, fresh);
  }
  if (type == CU_GRAPH_NODE_TYPE_KERNEL && fresh->work.params.kernel.ctx != old->work.params.kernel.ctx) {
    refuse(info, CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE, fresh);
  }
  if (!fits_memset(fresh->work, old->work)) {
    refuse(info, CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED, fresh);
  }
  if (differ(CU_LAUNCH_ATTRIBUTE_COOPERATIVE) ||
      (differ(CU_LAUNCH_ATTRIBUTE_PRIORITY) &&
       (executable.flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) != 0)) {
    refuse(info, CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED, fresh);
  }
  if (!std::ranges::equal(fresh->parents, old->parents, same_data, &Parent::data, &Parent::data)) {
    refuse(info, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, fresh);
  }
}

// Sinks pair in an order that destroying nodes disturbs, and parents in edge order.
void pair_up(const CUgraphExec_st& executable, const CUgraph_st& fresh, const CUgraph_st& old, Pairs& pairs,
             CUgraphExecUpdateResultInfo& info) {
  const std::vector<CUgraphNode> fresh_sinks = sinks_of(fresh);
  const std::vector<CUgraphNode> old_sinks = sinks_of(old);
  if (fresh.nodes.size() != old.nodes.size() || fresh_sinks.size() != old_sinks.size()) {
    refuse(info, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, nullptr);
  }
  std::vector<std::pair<CUgraphNode, CUgraphNode>> pending;
  pending.reserve(fresh_sinks.size());
  for (std::size_t i = 0; i < fresh_sinks.size(); ++i) {
    pending.emplace_back(fresh_sinks[i], old_sinks[i]);
  }
  while (!pending.empty()) {
    const auto [node, partner] = pending.back();
    pending.pop_back();
    if (const auto [entry, is_new] = pairs.emplace(node, partner); !is_new) {
      if (entry->second != partner) {
        refuse(info, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, node);
      }
      continue;
    }
    check_compatible(executable, node, partner, info);
    for (std::size_t i = 0; i < node->parents.size(); ++i) {
      pending.emplace_back(node->parents[i].node, partner->parents[i].node);
    }
    if (CUgraph body = body_of(*node)) {
      pair_up(executable, *body, *body_of(*partner), pairs, info);
    }
  }
}

void take_over(const Pairs& pairs) {
  for (const auto& [fresh, old] : pairs) {
    if (body_of(*fresh) == nullptr) {
      old->work = fresh->work;
    }
  }
}

// Only nodes of the graph that was instantiated are known, not those of its clones or of updates.
CUgraphNode find_copy(const CUgraph_st& graph, const CUgraphNode_st& node) {
  for (CUgraphNode copy : graph.nodes) {
    CUgraphNode inner = body_of(*copy) == nullptr ? nullptr : find_copy(*body_of(*copy), node);
    if (copy->cloned_from == node.serial || inner != nullptr) {
      return inner == nullptr ? copy : inner;
    }
  }
  return nullptr;
}

CUgraphNode_st& own(CUgraphExec executable, CUgraphNode node) {
  return live(find_copy(*live(executable).graph, live(node)));
}

void update(const CUgraphExec_st& executable, const CUgraph_st& fresh, CUgraph_st& old,
            bool by_creation_order, CUgraphExecUpdateResultInfo& info) {
  info = {CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
  Pairs pairs;
  pair_up(executable, fresh, old, pairs, info);
  if (by_creation_order &&
      !std::ranges::equal(fresh.nodes, old.nodes, {}, [&](CUgraphNode node) { return pairs.at(node); })) {
    refuse(info, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, nullptr);
  }
  take_over(pairs);
  old.user_objects = fresh.user_objects;
  info.result = CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

void set_work(CUgraphExec executable, CUgraphNode node, Work work) {
  CUgraphNode_st& target = own(executable, node);
  require(target.work.params.type == work.params.type && fits_memset(work, target.work));
  if (CUgraph body = body_of(target)) {
    CUgraphExecUpdateResultInfo info{};
    update(*executable, live(work.params.graph.graph), *body, true, info);
  } else {
    work.attributes = target.work.attributes;
    target.work = work;
  }
}

}  // namespace

CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  return api([&] { update(*executable, live(graph), *live(executable).graph, false, *info); });
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphNode* error,
                           CUgraphExecUpdateResult* result) {
  CUgraphExecUpdateResultInfo info{};
  const CUresult status = api([&] { update(*executable, live(graph), *live(executable).graph, true, info); });
  *error = info.errorNode;
  *result = info.result;
  return status;
}

CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraphNodeParams* params) {
  return api([&] { set_work(executable, node, work_from(*params)); });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  return api([&] { set_work(executable, node, kernel_work(*params)); });
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS* params) {
  return api([&] { set_work(executable, node, kernel_work(*params)); });
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D* params,
                                        CUcontext context) {
  return api([&] { set_work(executable, node, memcpy_work(*params, context)); });
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS* params, CUcontext context) {
  return api([&] {
    check_memset(*params);
    set_work(executable, node, memset_work(*params, context));
  });
}

CUresult cuGraphExecHostNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                      const CUDA_HOST_NODE_PARAMS* params) {
  return api([&] {
    Work work = plain_work(CU_GRAPH_NODE_TYPE_HOST);
    work.params.host.fn = params->fn;
    work.params.host.userData = params->userData;
    set_work(executable, node, work);
  });
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraph child) {
  return api([&] {
    Work work = plain_work(CU_GRAPH_NODE_TYPE_GRAPH);
    work.params.graph.graph = child;
    set_work(executable, node, work);
  });
}

CUresult cuGraphExecEventRecordNodeSetEvent(CUgraphExec executable, CUgraphNode node, CUevent event) {
  return api([&] { set_work(executable, node, event_work(CU_GRAPH_NODE_TYPE_EVENT_RECORD, event)); });
}

CUresult cuGraphExecEventWaitNodeSetEvent(CUgraphExec executable, CUgraphNode node, CUevent event) {
  return api([&] { set_work(executable, node, event_work(CU_GRAPH_NODE_TYPE_WAIT_EVENT, event)); });
}

CUresult cuGraphExecBatchMemOpNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                            const CUDA_BATCH_MEM_OP_NODE_PARAMS* /*params*/) {
  return api([&] { set_work(executable, node, plain_work(CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)); });
}

CUresult cuGraphExecExternalSemaphoresSignalNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                                          const CUDA_EXT_SEM_SIGNAL_NODE_PARAMS* /*params*/) {
  return api([&] { set_work(executable, node, plain_work(CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL)); });
}

CUresult cuGraphExecExternalSemaphoresWaitNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                                        const CUDA_EXT_SEM_WAIT_NODE_PARAMS* /*params*/) {
  return api([&] { set_work(executable, node, plain_work(CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT)); });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned enabled) {
  return api([&] {
    CUgraphNode target = &own(executable, node);
    if (enabled == 0) {
      executable->disabled.insert(target);
    } else {
      executable->disabled.erase(target);
    }
  });
}

CUresult cuGraphNodeGetEnabled(CUgraphExec executable, CUgraphNode node, unsigned* enabled) {
  return api([&] {
    CUgraphNode target = &own(executable, node);
    *enabled = executable->disabled.contains(target) ? 0 : 1;
  });
}

// No real driver has this. It stands for a future signature, which cuGetProcAddress gives from version 14000.
extern "C" [[gnu::visibility("default")]] CUresult cuGraphNodeSetEnabled_v2(unsigned enabled,
                                                                            CUgraphExec executable,
                                                                            CUgraphNode node) {
  return cuGraphNodeSetEnabled(executable, node, enabled);
}
