#include "passes/rewrites/join_adjacent.hpp"

#include <algorithm>
#include <utility>

#include "passes/layout/demand_order.hpp"
#include "passes/layout/head_start.hpp"
#include "passes/layout/order_rules.hpp"
#include "passes/model/lane_model.hpp"

namespace inlane {
namespace {

enum class HeadStarts : std::uint8_t { kGiven, kWithheld };

std::vector<Chains> likely_chains(const Skeleton& graph) {
  if (std::optional<Chains> captured = captured_chains(graph)) {
    return {*std::move(captured)};
  }
  return {first_parent_chains(graph.dag()), latest_parent_chains(graph.dag())};
}

// The main chain keeps its nodes, unless creating them again too saves more lanes.
std::optional<Order> order_with_fewer_lanes(const Skeleton& graph) {
  const std::size_t size = graph.nodes().size();
  const FlatGraph flat = graph.flat();
  const OrderRules rules(graph);
  const Dag edges = rules.edges_with_turns();
  std::size_t fewest = predict_lanes(flat, present_order(size)).count;
  std::optional<Order> best;
  for (const Chains& chains : likely_chains(graph)) {
    const Order wanted = demand_order(edges, chains);
    std::vector<bool> on_main(size);
    for (std::size_t node = 0; node < size; ++node) {
      on_main[node] = chains.of[node] == Chains::kMain;
    }
    for (const std::vector<bool>& stays : {on_main, std::vector<bool>(size)}) {
      std::optional<Order> order = rules.nearest(wanted, stays);
      if (const std::size_t lanes = order ? predict_lanes(flat, *order).count : fewest; lanes < fewest) {
        fewest = lanes;
        best = std::move(order);
      }
    }
  }
  return best;
}

Graph created_in(const Graph& graph, const Order& order, HeadStarts heads) {
  Graph result = reordered(graph, order);
  if (heads == HeadStarts::kGiven) {
    const std::vector<std::uint8_t> levels = head_starts(graph, order);
    for (std::size_t i = 0; i < order.size(); ++i) {
      if (levels[order[i]] > 0) {
        result.nodes[i].work.attributes[kHeadStart] = levels[order[i]];
      }
    }
  }
  return result;
}

std::optional<Graph> improved(const Graph& graph, HeadStarts heads) {
  std::optional<Graph> result;
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const Graph& body : graph.nodes[node].bodies) {
      if (std::optional<Graph> better = improved(body, heads)) {
        (result ? *result : result.emplace(graph)).nodes[node].bodies[0] = *std::move(better);
      }
    }
  }
  if (const std::optional<Order> order = order_with_fewer_lanes(Skeleton(result ? *result : graph))) {
    result = created_in(result ? *result : graph, *order, heads);
  }
  // A child graph was judged by itself, but the driver schedules it together with its parent.
  if (result && has_child_graphs(graph) && predict_lanes(*result).count >= predict_lanes(graph).count) {
    return std::nullopt;
  }
  return result;
}

}  // namespace

std::optional<Graph> join_adjacent(const Graph& graph) { return improved(graph, HeadStarts::kGiven); }

std::optional<Graph> join_adjacent_order(const Graph& graph) {
  return improved(graph, HeadStarts::kWithheld);
}

}  // namespace inlane
