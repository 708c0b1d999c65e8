#include "passes/join_adjacent.hpp"

#include <algorithm>
#include <utility>

#include "capture/dag.hpp"
#include "passes/demand_order.hpp"
#include "passes/lane_model.hpp"

namespace inlane {
namespace {

// The order nearest to `wanted` that the verifier allows. Nodes marked in `stays` are not created again.
Order allowed_order(const Graph& graph, const Dag& dag, const Order& wanted, std::vector<bool> stays) {
  const bool several_sinks = sinks_of(dag).size() > 1;
  // Nodes that may wait keep their order, so those before one that stays have to stay too.
  const auto keeps_turn = [&](NodeIndex node) { return graph.nodes[node].work.may_wait; };
  Order turns;  // latest first
  bool later_one_stays = false;
  for (NodeIndex node = dag.size(); node-- > 0;) {
    stays[node] =
        stays[node] || graph.nodes[node].work.fixed || (several_sinks && dag.children(node).empty());
    if (keeps_turn(node)) {
      later_one_stays = later_one_stays || stays[node];
      stays[node] = later_one_stays;
      if (!stays[node]) {
        turns.push_back(node);
      }
    }
  }
  Order order;
  order.reserve(dag.size());
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    if (stays[node]) {
      order.push_back(node);
    }
  }
  for (const NodeIndex node : wanted) {
    if (stays[node]) {
      continue;
    }
    order.push_back(keeps_turn(node) ? turns.back() : node);
    if (keeps_turn(node)) {
      turns.pop_back();
    }
  }
  return order;
}

// Nodes at one depth are unordered, so no order can have fewer lanes than the fullest depth has nodes.
std::size_t lower_bound_on_lanes(const FlatGraph& graph) {
  const Dag& dag = graph.dag;
  std::vector<std::size_t> depth(dag.size(), 0);
  std::vector<std::size_t> at_depth(dag.size(), 0);
  std::size_t most = 0;
  for (const NodeIndex node : topological_order(dag)) {
    for (const NodeIndex parent : dag.parents(node)) {
      depth[node] = std::max(depth[node], depth[parent] + 1);
    }
    if (graph.work[node]->kind != NodeKind::kEmpty) {
      most = std::max(most, ++at_depth[depth[node]]);
    }
  }
  return most;
}

// An order of the graph's own nodes with fewer lanes, if a candidate has that. Among equals the first wins.
std::optional<Order> better_order(const Graph& graph) {
  const Dag dag(graph);
  const FlatGraph flat = flatten(graph);
  const std::size_t floor = lower_bound_on_lanes(flat);
  std::size_t fewest = predict_lanes(graph).count;
  std::optional<Order> best;
  const auto consider = [&](const Chains& chains) {
    const Order wanted = demand_order(dag, chains);
    // Leaving the main chain alone touches far fewer nodes. Moving it too helps where side work cannot pass
    // it.
    for (const bool main_stays : {true, false}) {
      std::vector<bool> stays(dag.size());
      for (NodeIndex node = 0; node < dag.size(); ++node) {
        stays[node] = main_stays && chains.of[node] == Chains::kMain;
      }
      Order order = allowed_order(graph, dag, wanted, std::move(stays));
      if (const std::size_t lanes = predict_lanes(flat, order).count; lanes < fewest) {
        fewest = lanes;
        best = std::move(order);
      }
      if (fewest <= floor) {
        return;
      }
    }
  };
  if (const auto captured = captured_chains(graph); captured && fewest > floor) {
    consider(*captured);
  }
  for (const auto infer : {first_parent_chains, latest_parent_chains}) {
    if (fewest > floor) {
      consider(infer(dag));
    }
  }
  return best;
}

// Candidates depend on the present order, so this repeats until none helps. A second run then finds nothing.
bool improve(Graph& graph) {
  bool changed = false;
  for (Node& node : graph.nodes) {
    for (Graph& body : node.bodies) {
      changed = improve(body) || changed;
    }
  }
  while (const std::optional<Order> order = better_order(graph)) {
    graph = reordered(std::move(graph), *order);
    changed = true;
  }
  return changed;
}

}  // namespace

std::optional<Graph> join_adjacent(const Graph& graph) {
  Graph result = graph;
  // A child graph was judged by itself, but the driver schedules it together with its parent.
  if (improve(result) && predict_lanes(result).count < predict_lanes(graph).count) {
    return result;
  }
  return std::nullopt;
}

}  // namespace inlane
