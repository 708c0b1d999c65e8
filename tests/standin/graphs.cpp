// Graphs, their edges, clones and user objects.
#include "tests/standin/objects.hpp"

using namespace standin;

namespace {

CUgraph embed(CUgraph graph) {
  CUgraph copy = copy_graph(live(graph));
  copy->embedded = true;
  return copy;
}

void free_node(CUgraphNode node) {
  if (CUgraph body = body_of(*node)) {
    destroy_graph(body);
  }
  pool<CUgraphNode_st>().destroy(node);
}

void require_editable(const CUgraph_st& graph) {
  for (CUgraphNode node : graph.nodes) {
    const CUgraphNodeType type = node->work.params.type;
    require(type != CU_GRAPH_NODE_TYPE_MEM_ALLOC && type != CU_GRAPH_NODE_TYPE_MEM_FREE,
            CUDA_ERROR_NOT_SUPPORTED);
  }
}

void require_clonable(const CUgraph_st& graph) {
  require_editable(graph);
  for (CUgraphNode node : graph.nodes) {
    require(node->work.params.type != CU_GRAPH_NODE_TYPE_CONDITIONAL &&
                !node->work.attributes.contains(CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE),
            CUDA_ERROR_NOT_SUPPORTED);
  }
}

auto find_edge(CUgraphNode from, CUgraphNode to, const CUgraphEdgeData& data) {
  return std::ranges::find_if(live(to).parents, [&](const Parent& parent) {
    return parent.node == from && same_data(parent.data, data);
  });
}

// The last parent fills the gap. Returns the same position.
Parents::iterator remove_parent(CUgraphNode_st& node, Parents::iterator edge) {
  const auto position = edge - node.parents.begin();
  *edge = node.parents.back();
  node.parents.pop_back();
  return node.parents.begin() + position;
}

}  // namespace

namespace standin {

CUgraph body_of(const CUgraphNode_st& node) {
  return node.work.params.type == CU_GRAPH_NODE_TYPE_GRAPH ? node.work.params.graph.graph : nullptr;
}

Parents parents_from(const CUgraphNode* nodes, const CUgraphEdgeData* data, std::size_t count) {
  Parents parents;
  for (std::size_t i = 0; i < count; ++i) {
    parents.push_back({&live(nodes[i]), data == nullptr ? CUgraphEdgeData{} : data[i]});
  }
  return parents;
}

CUgraphNode add_node(CUgraph graph, const Work& work, const Parents& parents) {
  static std::uint64_t serial = 0;
  CUgraphNode node = live(graph).nodes.emplace_back(pool<CUgraphNode_st>().create());
  graph->slots.push_back(node);
  *node = {++serial, 0, graph, work, parents, {}};
  if (CUgraph body = body_of(*node)) {
    node->work.params.graph.graph = embed(body);
  }
  return node;
}

std::vector<CUgraphNode> sinks_of(const CUgraph_st& graph) {
  std::set<CUgraphNode> parents;
  for (CUgraphNode node : graph.nodes) {
    for (const Parent& parent : node->parents) {
      parents.insert(parent.node);
    }
  }
  std::vector<CUgraphNode> sinks = graph.slots;
  std::erase_if(sinks, [&](CUgraphNode node) { return parents.contains(node); });
  return sinks;
}

CUgraph copy_graph(const CUgraph_st& graph) {
  CUgraph copy = pool<CUgraph_st>().create();
  copy->user_objects = graph.user_objects;
  std::map<CUgraphNode, CUgraphNode> copies;
  for (CUgraphNode node : graph.nodes) {
    copies[node] = add_node(copy, node->work, node->parents);
    copies[node]->cloned_from = node->serial;
  }
  std::ranges::transform(graph.slots, copy->slots.begin(), [&](CUgraphNode node) { return copies.at(node); });
  for (CUgraphNode node : copy->nodes) {
    for (Parent& parent : node->parents) {
      parent.node = copies.at(parent.node);
    }
  }
  return copy;
}

void destroy_graph(CUgraph graph) {
  std::ranges::for_each(graph->nodes, free_node);
  pool<CUgraph_st>().destroy(graph);
}

}  // namespace standin

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  return api([&] { *graph = pool<CUgraph_st>().create(); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return api([&] {
    require(!live(graph).embedded);
    destroy_graph(graph);
  });
}

CUresult cuGraphClone(CUgraph* clone, CUgraph graph) {
  return api([&] {
    require_clonable(live(graph));
    *clone = copy_graph(*graph);
  });
}

CUresult cuGraphNodeFindInClone(CUgraphNode* result, CUgraphNode node, CUgraph clone) {
  return api([&] {
    const auto found = std::ranges::find(live(clone).nodes, live(node).serial, &CUgraphNode_st::cloned_from);
    require(found != clone->nodes.end());
    *result = *found;
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return api([&] {
    const std::size_t size = live(graph).nodes.size();
    *count = nodes == nullptr ? size : std::min(*count, size);
    if (nodes != nullptr) {
      std::copy_n(graph->nodes.begin(), *count, nodes);
    }
  });
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data,
                                       size_t* count) {
  return api([&] {
    const Parents& parents = live(node).parents;
    *count = nodes == nullptr ? parents.size() : std::min(*count, parents.size());
    for (std::size_t i = 0; nodes != nullptr && i < *count; ++i) {
      nodes[i] = parents[i].node;
      if (data != nullptr) {
        data[i] = parents[i].data;
      } else {
        require(same_data(parents[i].data, {}), CUDA_ERROR_LOSSY_QUERY);
      }
    }
  });
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* data, size_t count) {
  return api([&] {
    for (Parent parent : parents_from(from, data, count)) {
      parent.data = data == nullptr ? CUgraphEdgeData{} : data[0];  // as driver 580 does
      require(parent.node->graph == graph &&
              find_edge(parent.node, *to, parent.data) == (*to)->parents.end());
      (*to++)->parents.push_back(parent);
    }
  });
}

CUresult cuGraphRemoveDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                      const CUgraphEdgeData* data, size_t count) {
  return api([&] {
    require_editable(live(graph));
    for (const Parent& parent : parents_from(from, data, count)) {
      const auto edge = find_edge(parent.node, *to, parent.data);
      require(edge != (*to)->parents.end());
      remove_parent(**to++, edge);
    }
  });
}

CUresult cuGraphDestroyNode(CUgraphNode node) {
  return api([&] {
    CUgraph graph = live(node).graph;
    require_editable(*graph);
    std::erase(graph->nodes, node);
    *std::ranges::find(graph->slots, node) = graph->slots.back();
    graph->slots.pop_back();
    for (CUgraphNode other : graph->nodes) {
      for (auto edge = other->parents.begin(); edge != other->parents.end();) {
        edge = edge->node == node ? remove_parent(*other, edge) : edge + 1;
      }
    }
    free_node(node);
  });
}

CUresult cuUserObjectCreate(CUuserObject* object, void* pointer, CUhostFn destroy, unsigned count,
                            unsigned /*flags*/) {
  return api([&] {
    require(count == 1, CUDA_ERROR_NOT_SUPPORTED);
    *object = pool<CUuserObject_st>().create();
    (*object)->program_reference = std::shared_ptr<void>(pointer, destroy);
    (*object)->pointer = pointer;
  });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned /*count*/, unsigned flags) {
  return api([&] {
    live(graph).user_objects.push_back(live(object).program_reference);
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) {
      object->program_reference.reset();
    }
  });
}

CUresult cuGraphReleaseUserObject(CUgraph graph, CUuserObject object, unsigned /*count*/) {
  return api([&] {
    auto& held = live(graph).user_objects;
    const auto found = std::ranges::find(held, live(object).pointer, &std::shared_ptr<void>::get);
    require(found != held.end());
    held.erase(found);
  });
}

// Lets a test see leaks.
extern "C" [[gnu::visibility("default")]] std::size_t standin_live_graphs() {
  return pool<CUgraph_st>().live().size();
}
