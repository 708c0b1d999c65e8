#include "passes/order_rules.hpp"

#include <algorithm>
#include <ranges>

namespace inlane {

OrderRules::OrderRules(const Skeleton& graph) : takes_turn_(graph.dag().size()) {
  const Dag& dag = graph.dag();
  const bool several_sinks = sinks_of(dag).size() > 1;
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    const Skeleton::Traits& traits = graph.nodes()[node];
    if (traits.fixed || (several_sinks && dag.children(node).empty())) {
      pinned_.push_back(node);
    }
    if (traits.may_wait) {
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
  Order order(wanted.size());
  auto next = order.begin();
  for (NodeIndex node = 0; node < stays.size(); ++node) {
    if (stays[node]) {
      *next++ = node;
    }
  }
  for (const NodeIndex node : wanted) {
    if (!stays[node]) {
      *next++ = takes_turn_[node] ? *turn++ : node;
    }
  }
  return order;
}

}  // namespace inlane
