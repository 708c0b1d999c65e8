#include "plugin/rewriter.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

#include "plugin/graph_reader.hpp"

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

// Replaces the nodes with these ids by what `create(id)` returns, in that order and with the same edges.
//
// In a clone, each old node goes at once, so that the next copy takes its memory and leaves no hole for the
// executable to be scattered over. That hands out its handle again, which would confuse a graph's owner.
template <class Create>
void create_again(CUgraph graph, bool is_clone, Nodes& nodes, std::span<const NodeIndex> ids, Create create) {
  std::vector<driver::Parents> parents(nodes.size());
  std::ranges::transform(nodes, parents.begin(), driver::parents);

  const Nodes old = nodes;
  HandleMap<CUgraphNode, CUgraphNode> copies(ids.size());
  for (const NodeIndex id : ids) {
    nodes[id] = create(id);
    copies.emplace(old[id], nodes[id]);
    if (is_clone) {
      driver::destroy_node(old[id]);
    }
  }
  for (const NodeIndex id : is_clone ? std::span<const NodeIndex>() : ids) {
    driver::destroy_node(old[id]);
  }

  // A new edge goes to the end of a node's parents, and the last one fills the gap of one that is removed. To
  // keep their order, all from the first replaced parent on are removed, and only then added again.
  std::vector<std::pair<driver::Parent, CUgraphNode>> to_add;
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const bool kept = nodes[id] == old[id];
    bool redo = !kept;
    for (driver::Parent& parent : parents[id]) {
      if (const CUgraphNode* copy = copies.find(parent.node)) {
        parent.node = *copy;
        redo = true;
      } else if (redo && kept) {
        driver::remove_edge(graph, parent, nodes[id]);
      }
      if (redo) {
        to_add.emplace_back(parent, nodes[id]);
      }
    }
  }
  for (const auto& [parent, child] : to_add) {
    driver::add_edge(graph, parent, child);
  }
  if (!std::ranges::equal(nodes, parents, {}, driver::parents)) {
    throw driver::Error("the driver's clone differs from the planned graph");
  }
}

driver::Parents handles_of(const EdgeList& edges, const Nodes& nodes) {
  driver::Parents parents;
  for (const Edge& edge : edges) {
    parents.push_back({nodes.at(edge.from), {edge.data.from_port, edge.data.to_port, edge.data.type, {}}});
  }
  return parents;
}

// The graph's nodes if it has as many as planned and, where the plan edits it, the same edges.
std::optional<Nodes> nodes_in_planned_order(CUgraph graph, const Plan& plan) {
  Nodes nodes = driver::nodes(graph);
  bool fits = nodes.size() + plan.added.size() == plan.order.size();
  for (std::size_t id = 0; fits && id < plan.shape.size(); ++id) {
    fits = driver::parents(nodes[id]) == handles_of(plan.shape[id], nodes);
  }
  return fits ? std::optional(std::move(nodes)) : std::nullopt;
}

void edit(CUgraph graph, const Plan& plan, std::span<const StrayNote> strays, Nodes& nodes) {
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
    const driver::Parents parents = handles_of(edges, nodes);
    for (const driver::Parent& parent : parents) {
      driver::add_edge(graph, parent, nodes[id]);
    }
    if (driver::parents(nodes[id]) != parents) {
      throw driver::Error("the driver's graph differs from the planned one");
    }
  }
}

// An update may bring something that could not replace the memset. Then this returns a node that the driver
// refuses in the place of the fill, too.
CUgraphNode fill_for(CUgraph graph, CUgraphNode node, Fill& fill) {
  if (driver::type(node) == CU_GRAPH_NODE_TYPE_MEMSET) {
    if (const CUDA_MEMSET_NODE_PARAMS params = driver::memset_params(node); fill.accepts(params)) {
      return add_fill(graph, fill, params);
    }
  }
  return driver::add_empty(graph);
}

struct Application {
  RewrittenClone& into;
  std::optional<std::size_t> guess{};  // of an update by topology
  bool guess_is_new = false;

  // The graph's nodes, by the ids that the plan knows them by.
  Nodes planned_nodes(CUgraph graph, const Plan& plan) {
    // Strays are known by their positions, which another order of creation would change.
    const bool searches = guess && plan.edits_anything() && plan.added.empty();
    if (!searches || guess == 0) {
      if (std::optional<Nodes> nodes = nodes_in_planned_order(graph, plan)) {
        return *std::move(nodes);
      }
    }
    const Shape shape = searches ? read_shape(graph) : Shape{};
    // Guess 0 may have been the creation order, so guess n is the search's result n - 1.
    const std::size_t number = std::max<std::size_t>(guess.value_or(0), 1) - 1;
    const std::vector<Order> found =
        searches ? pairings(plan.shape, topology_of(shape.graph), number + 2) : std::vector<Order>();
    if (found.empty()) {
      throw ShapeMismatch();
    }
    guess_is_new = guess_is_new || (found.size() > 1 && number < found.size());
    Nodes paired(shape.nodes.size());
    std::ranges::transform(found[std::min(number, found.size() - 1)], paired.begin(),
                           [&](NodeIndex partner) { return shape.nodes[partner]; });
    return paired;
  }

  void apply(CUgraph graph, CUgraph clone, const Plan& plan, std::span<const StrayNote> strays,
             CUgraphNode owner) {
    const Nodes own = planned_nodes(graph, plan);
    Nodes cloned(own.size());
    std::ranges::transform(own, cloned.begin(), [&](CUgraphNode node) {
      return clone == graph ? node : driver::find_in_clone(node, clone);
    });
    edit(clone, plan, strays, cloned);
    const std::map<NodeIndex, Fill> fills = reorder(clone, plan, cloned);
    for (NodeIndex id = 0; id < own.size(); ++id) {
      const auto fill = fills.find(id);
      const auto body = plan.bodies.find(id);
      into.counterparts.emplace(own[id],
                                {cloned[id], owner, body == plan.bodies.end() ? nullptr : body->second,
                                 fill == fills.end() ? nullptr : std::make_shared<const Fill>(fill->second)});
    }
    for (const auto& [id, stray] : plan.added) {
      into.added.push_back(cloned[id]);
    }
    for (const auto& [id, body] : plan.bodies) {
      apply(driver::child_graph(own[id]), driver::child_graph(cloned[id]), *body, {}, own[id]);
    }
  }

  // Returns the fills, with their contexts.
  std::map<NodeIndex, Fill> reorder(CUgraph graph, const Plan& plan, Nodes& nodes) const {
    std::map<NodeIndex, Fill> fills = plan.fills;
    Order ids(plan.order.begin() + static_cast<std::ptrdiff_t>(plan.kept), plan.order.end());
    if (guess) {
      std::erase_if(ids, [&](NodeIndex id) { return !fills.contains(id); });
    }
    if (ids.empty()) {
      return fills;
    }
    create_again(graph, into.graph != nullptr, nodes, ids, [&](NodeIndex id) {
      const auto fill = fills.find(id);
      return fill == fills.end() ? copy_node(graph, nodes[id], plan.context)
                                 : fill_for(graph, nodes[id], fill->second);
    });
    if (!guess && !std::ranges::equal(driver::nodes(graph), plan.order, {}, {},
                                      [&](NodeIndex id) { return nodes[id]; })) {
      throw driver::Error("the driver's clone is not in the planned order");
    }
    return fills;
  }
};

RewrittenClone apply_to_clone(CUgraph graph, const Plan& plan, const CaptureNotes* notes,
                              std::optional<std::size_t> guess) {
  const auto strays = notes != nullptr ? std::span(notes->strays) : std::span<const StrayNote>();
  RewrittenClone clone{driver::clone(graph), {}};
  clone.counterparts.reserve(plan.order.size());
  Application application{clone, guess};
  application.apply(graph, clone.graph.get(), plan, strays, nullptr);
  return guess > 0 && !application.guess_is_new ? RewrittenClone{} : std::move(clone);
}

}  // namespace

RewrittenClone rewrite_clone(CUgraph graph, const Plan& plan, const CaptureNotes* notes) {
  return apply_to_clone(graph, plan, notes, std::nullopt);
}

RewrittenClone edit_clone(CUgraph graph, const Plan& plan, const CaptureNotes* notes, std::size_t guess) {
  return apply_to_clone(graph, plan, notes, guess);
}

RewrittenClone rewrite_in_place(CUgraph graph, const Plan& plan) {
  RewrittenClone result;
  Application{result}.apply(graph, graph, plan, {}, nullptr);
  return result;
}

std::vector<CUgraphNode> edit_in_place(CUgraph graph, const Plan& plan, std::span<const StrayNote> strays) {
  std::optional<Nodes> nodes = nodes_in_planned_order(graph, plan);
  if (!nodes) {
    throw ShapeMismatch();
  }
  edit(graph, plan, strays, *nodes);
  return *std::move(nodes);
}

}  // namespace inlane
