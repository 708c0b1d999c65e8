#include "plugin/rewriter.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

namespace inlane {
namespace {

using Nodes = std::vector<CUgraphNode>;

CUgraphNode copy_kernel(CUgraph graph, CUgraphNode node) {
  const CUDA_KERNEL_NODE_PARAMS_v2 params = driver::kernel_params(node);
  // Given a function, the driver ignores `params.ctx` and takes the current context. That would silently move
  // a kernel out of its green context.
  const driver::ContextScope scope(params.ctx);
  CUgraphNode copy = driver::add_kernel(graph, params);
  driver::copy_attributes(copy, node);
  const auto launch = [](const CUDA_KERNEL_NODE_PARAMS_v2& p) {
    return std::tuple(p.func, p.ctx, p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX, p.blockDimY,
                      p.blockDimZ, p.sharedMemBytes);
  };
  if (launch(driver::kernel_params(copy)) != launch(params)) {
    throw driver::Error("the driver did not reproduce a node of kernel " + driver::kernel_name(params));
  }
  return copy;
}

CUgraphNode copy_node(CUgraph graph, CUgraphNode node, CUcontext context) {
  const driver::ContextScope scope(context);
  switch (driver::type(node)) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return copy_kernel(graph, node);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return driver::add_memcpy(graph, driver::memcpy_params(node), context);
    case CU_GRAPH_NODE_TYPE_MEMSET: return driver::add_memset(graph, driver::memset_params(node), context);
    case CU_GRAPH_NODE_TYPE_EMPTY: return driver::add_empty(graph);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return driver::add_event_wait(graph, driver::waited_event(node));
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return driver::add_event_record(graph, driver::recorded_event(node));
    default: throw driver::Error("the plan would create a node again that cannot be copied");
  }
}

// Replaces the planned nodes by copies, and returns `nodes` with the copies in their places.
Nodes reorder(CUgraph graph, const Nodes& nodes, const Plan& plan) {
  std::vector<std::vector<driver::Parent>> parents(nodes.size());
  std::ranges::transform(nodes, parents.begin(), driver::parents);

  Nodes result = nodes;
  std::unordered_map<CUgraphNode, CUgraphNode> copies;
  for (const NodeIndex id : std::span(plan.order).subspan(plan.kept)) {
    result[id] = copy_node(graph, nodes[id], plan.context);
    copies.emplace(nodes[id], result[id]);
  }

  // A new edge goes to the end of a node's parents, and the last one fills the gap of one that is removed. To
  // keep their order, all from the first replaced parent on are removed, and only then added again.
  std::vector<std::pair<driver::Parent, CUgraphNode>> to_add;
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const bool kept = result[id] == nodes[id];
    bool redo = !kept;
    for (driver::Parent& parent : parents[id]) {
      if (const auto copy = copies.find(parent.node); copy != copies.end()) {
        parent.node = copy->second;
        redo = true;
      } else if (redo && kept) {
        driver::remove_edge(graph, parent, nodes[id]);
      }
      if (redo) {
        to_add.emplace_back(parent, result[id]);
      }
    }
  }
  for (const NodeIndex id : std::span(plan.order).subspan(plan.kept)) {
    driver::destroy_node(nodes[id]);
  }
  for (const auto& [parent, child] : to_add) {
    driver::add_edge(graph, parent, child);
  }

  const bool as_planned = std::ranges::equal(driver::nodes(graph), plan.order, {}, {},
                                             [&](NodeIndex id) { return result[id]; }) &&
                          std::ranges::equal(result, parents, {}, driver::parents);
  if (!as_planned) {
    throw driver::Error("the driver's clone differs from the planned graph");
  }
  return result;
}

std::vector<driver::Parent> handles_of(const std::vector<Edge>& edges, const Nodes& nodes) {
  std::vector<driver::Parent> parents;
  parents.reserve(edges.size());
  for (const Edge& edge : edges) {
    parents.push_back({nodes.at(edge.from), {edge.data.from_port, edge.data.to_port, edge.data.type, {}}});
  }
  return parents;
}

void edit(CUgraph graph, const Plan& plan, std::span<const StrayNote> strays, Nodes& nodes) {
  // Edges go by position, so in a graph that was recorded in another order they would join the wrong nodes.
  const auto has_parents = [&](std::size_t id, const std::vector<Edge>& edges) {
    return driver::parents(nodes[id]) == handles_of(edges, nodes);
  };
  bool fits = nodes.size() + plan.added.size() == plan.order.size();
  for (std::size_t id = 0; fits && id < plan.shape.size(); ++id) {
    fits = has_parents(id, plan.shape[id]);
  }
  if (!fits) {
    throw driver::Error("the graph does not have the shape that was planned for");
  }
  for (const auto& [id, stray] : plan.added) {
    if (stray >= strays.size() || strays[stray].node == nullptr) {
      throw driver::Error("the plan would add a stray that was not kept");
    }
    nodes.push_back(copy_node(graph, strays[stray].node, plan.context));
  }
  for (const auto& [id, edges] : plan.parents) {
    for (const driver::Parent& parent : driver::parents(nodes[id])) {
      driver::remove_edge(graph, parent, nodes[id]);
    }
  }
  for (const auto& [id, edges] : plan.parents) {
    for (const driver::Parent& parent : handles_of(edges, nodes)) {
      driver::add_edge(graph, parent, nodes[id]);
    }
    if (!has_parents(id, edges)) {
      throw driver::Error("the driver's graph differs from the planned one");
    }
  }
}

void apply(CUgraph graph, CUgraph clone, const Plan& plan, std::span<const StrayNote> strays,
           CUgraphNode owner, RewrittenClone& into) {
  const Nodes own = driver::nodes(graph);
  Nodes cloned(own.size());
  std::ranges::transform(own, cloned.begin(), [&](CUgraphNode node) {
    return clone == graph ? node : driver::find_in_clone(node, clone);
  });
  edit(clone, plan, strays, cloned);
  if (plan.kept < cloned.size()) {
    cloned = reorder(clone, cloned, plan);
  }
  for (std::size_t id = 0; id < own.size(); ++id) {
    into.counterparts[own[id]] = {cloned[id], owner, nullptr};
  }
  for (const auto& [id, stray] : plan.added) {
    into.added.push_back(cloned[id]);
  }
  for (const auto& [id, body] : plan.bodies) {
    into.counterparts[own[id]].body = body;
    apply(driver::child_graph(own[id]), driver::child_graph(cloned[id]), *body, {}, own[id], into);
  }
}

}  // namespace

Plan::Plan(const Graph& before, const Graph& after, CUcontext capture_context)
    : kept(count_kept(after)), context(capture_context) {
  for (const Node& node : after.nodes) {
    order.push_back(node.id);
    std::vector<Edge> edges = node.parents;
    for (Edge& edge : edges) {
      edge.from = after.nodes[edge.from].id;
    }
    const bool is_new = node.id >= before.nodes.size();
    if (is_new && node.stray) {
      added.emplace(node.id, *node.stray);
    }
    if (is_new || edges != before.nodes[node.id].parents) {
      parents.emplace(node.id, std::move(edges));
    }
    for (const Graph& body : node.bodies) {
      bodies.emplace(node.id,
                     std::make_shared<const Plan>(before.nodes.at(node.id).bodies.at(0), body, nullptr));
    }
  }
  if (!parents.empty()) {
    std::ranges::transform(before.nodes, std::back_inserter(shape), &Node::parents);
    strays = before.strays;
    std::ranges::for_each(strays, [](Stray& stray) { stray.work.accesses = {}; });
  }
}

bool Plan::edits_anything() const {
  return !parents.empty() ||
         std::ranges::any_of(bodies, [](const auto& body) { return body.second->edits_anything(); });
}

bool Plan::changes_anything() const {
  return kept < order.size() || !parents.empty() ||
         std::ranges::any_of(bodies, [](const auto& body) { return body.second->changes_anything(); });
}

RewrittenClone rewrite_clone(CUgraph graph, const Plan& plan, const CaptureNotes* notes) {
  const auto strays = notes != nullptr ? std::span(notes->strays) : std::span<const StrayNote>();
  RewrittenClone clone{driver::clone(graph), {}};
  clone.counterparts.reserve(plan.order.size());
  apply(graph, clone.graph.get(), plan, strays, nullptr, clone);
  return clone;
}

RewrittenClone rewrite_in_place(CUgraph graph, const Plan& plan) {
  RewrittenClone result;
  apply(graph, graph, plan, {}, nullptr, result);
  return result;
}

std::vector<CUgraphNode> edit_in_place(CUgraph graph, const Plan& plan, std::span<const StrayNote> strays) {
  Nodes nodes = driver::nodes(graph);
  edit(graph, plan, strays, nodes);
  return nodes;
}

}  // namespace inlane
