#include "passes/rewrites/memset_kernel.hpp"

#include <algorithm>
#include <utility>

#include "passes/layout/order_rules.hpp"
#include "passes/model/driver_view.hpp"

namespace inlane {
namespace {

// The driver lets the excess bits of a wide value leak into other elements, in a way that is not documented.
bool is_replaceable(const Work& work) {
  return work.kind == NodeKind::kMemset && work.bytes > 0 && work.bytes <= kFitted.largest_small_memset &&
         !work.may_wait && !work.attributes.contains(kOffDevice) && !work.attributes.contains(kWideValue);
}

// In creation order. One of several sinks cannot be created again.
Order replaceable_nodes(const Graph& graph, const Dag& dag) {
  const bool several_sinks = sinks_of(dag).size() > 1;
  Order nodes;
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    if (is_replaceable(graph.nodes[node].work) && !(several_sinks && dag.children(node).empty())) {
      nodes.push_back(node);
    }
  }
  return nodes;
}

std::size_t count_slow(const Graph& graph) {
  auto count = static_cast<std::size_t>(
      std::ranges::count_if(replaceable_nodes(graph, Dag(graph)),
                            [&](NodeIndex node) { return is_slow_memset(graph.nodes[node].work); }));
  for (const Node& node : graph.nodes) {
    count += node.bodies.empty() ? 0 : count_slow(node.bodies[0]);
  }
  return count;
}

bool replace_memsets(Graph& graph) {
  bool changed = false;
  for (Node& node : graph.nodes) {
    for (Graph& body : node.bodies) {
      changed = replace_memsets(body) || changed;
    }
  }
  const Dag dag(graph);
  const Order memsets = replaceable_nodes(graph, dag);
  if (memsets.empty()) {
    return changed;
  }
  // A new node can only be appended. To keep the order, and with it the lanes, all later ones follow it.
  std::vector<bool> stays(dag.size());
  std::fill_n(stays.begin(), memsets.front(), true);
  Graph filled = graph;
  for (const NodeIndex node : memsets) {
    Work& work = filled.nodes[node].work;
    work = as_fill(work).value_or(work);
  }
  const Skeleton skeleton(filled);
  const std::optional<Order> order =
      OrderRules(skeleton).nearest(present_order(dag.size()), std::move(stays));
  if (order) {
    graph = reordered(filled, *order);
  }
  return changed || order.has_value();
}

}  // namespace

std::optional<Work> as_fill(const Work& work) {
  if (!is_replaceable(work)) {
    return std::nullopt;
  }
  Work fill = work;
  fill.kind = NodeKind::kKernel;
  fill.name = "inlane_fill";
  fill.fixed = false;
  fill.attributes[kWasMemset] = 1;
  return fill;
}

std::optional<Graph> memset_kernel(const Graph& graph) {
  Graph result = graph;
  return replace_memsets(result) ? std::optional(std::move(result)) : std::nullopt;
}

std::size_t count_costly_memsets(const Graph& graph) {
  const std::size_t count = count_slow(graph);
  return count > 1 ? count : 0;
}

}  // namespace inlane
