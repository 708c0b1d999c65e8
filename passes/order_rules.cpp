#include "passes/order_rules.hpp"

#include <algorithm>
#include <ranges>

namespace inlane {

OrderRules::OrderRules(const Graph& graph, const Dag& dag) : takes_turn_(dag.size()) {
  const bool several_sinks = sinks_of(dag).size() > 1;
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    const Work& work = graph.nodes[node].work;
    if (work.fixed || (several_sinks && dag.children(node).empty())) {
      pinned_.push_back(node);
    }
    if (work.may_wait) {
      turns_.push_back(node);
      takes_turn_[node] = true;
    }
  }
}

Order OrderRules::nearest(std::span<const NodeIndex> wanted, std::vector<bool> stays) const {
  const auto pin = [&](NodeIndex node) { stays[node] = true; };
  std::ranges::for_each(pinned_, pin);
  // Those whose turn comes before one that stays have to stay too.
  auto turn =
      std::ranges::find_if(std::views::reverse(turns_), [&](NodeIndex node) { return stays[node]; }).base();
  std::for_each(turns_.begin(), turn, pin);
  Order order;
  order.reserve(wanted.size());
  for (NodeIndex node = 0; node < stays.size(); ++node) {
    if (stays[node]) {
      order.push_back(node);
    }
  }
  for (const NodeIndex node : wanted) {
    if (!stays[node]) {
      order.push_back(takes_turn_[node] ? *turn++ : node);
    }
  }
  return order;
}

}  // namespace inlane
