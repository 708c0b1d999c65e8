#include "passes/layout/order_rules.hpp"

#include <algorithm>
#include <ranges>

#include "passes/model/driver_view.hpp"

namespace inlane {
namespace {

// With node i renamed to `names[i]`.
std::vector<Dag::Arc> arcs_of(const Dag& dag, const Order& names) {
  std::vector<Dag::Arc> arcs;
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    for (const NodeIndex parent : dag.parents(node)) {
      arcs.emplace_back(names[parent], names[node]);
    }
  }
  return arcs;
}

Order turns_when_created_in(const Skeleton& graph, const Order& order) {
  Order turns;
  for (const NodeIndex position :
       visiting_order(Dag(order.size(), arcs_of(graph.dag(), positions_in(order))))) {
    if (graph.nodes()[order[position]].takes_turns()) {
      turns.push_back(order[position]);
    }
  }
  return turns;
}

}  // namespace

OrderRules::OrderRules(const Skeleton& graph)
    : graph_(graph), turns_(turns_when_created_in(graph, present_order(graph.nodes().size()))) {}

Dag OrderRules::edges_with_turns() const {
  std::vector<Dag::Arc> arcs = arcs_of(graph_.dag(), present_order(graph_.nodes().size()));
  for (std::size_t i = 1; i < turns_.size(); ++i) {
    arcs.emplace_back(turns_[i - 1], turns_[i]);
  }
  return {graph_.nodes().size(), arcs};
}

std::optional<Order> OrderRules::nearest(std::span<const NodeIndex> wanted, std::vector<bool> stays) const {
  const Dag& dag = graph_.dag();
  const bool several_sinks = sinks_of(dag).size() > 1;
  Order order;
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    stays[node] = stays[node] || graph_.nodes()[node].fixed || (several_sinks && dag.children(node).empty());
  }
  // Those whose turn comes before one that stays have to stay too.
  const auto last =
      std::ranges::find_if(std::views::reverse(turns_), [&](NodeIndex node) { return stays[node]; });
  std::for_each(turns_.begin(), last.base(), [&](NodeIndex node) { stays[node] = true; });
  const auto is_staying = [&](NodeIndex node) -> bool { return stays[node]; };
  std::ranges::copy_if(present_order(dag.size()), std::back_inserter(order), is_staying);
  std::ranges::remove_copy_if(wanted, std::back_inserter(order), is_staying);
  return turns_when_created_in(graph_, order) == turns_ ? std::optional(std::move(order)) : std::nullopt;
}

}  // namespace inlane
