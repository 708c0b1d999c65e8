#include "passes/layout/demand_order.hpp"

#include <algorithm>
#include <limits>

#include "capture/support/error.hpp"

namespace inlane {
namespace {

constexpr NodeIndex kNone = std::numeric_limits<NodeIndex>::max();

// Each node names the parent whose chain it would continue. Of several such children, the one with the
// longest way ahead gets the chain, and the longest chain from a root is the main chain.
Chains chains_along(const Dag& dag, NodeIndex (*choose)(std::span<const NodeIndex> parents)) {
  const Order topological = topological_order(dag);
  const std::size_t size = topological.size();
  Order preferred_parent(size);
  for (NodeIndex node = 0; node < size; ++node) {
    preferred_parent[node] = dag.parents(node).empty() ? kNone : choose(dag.parents(node));
  }
  std::vector<std::uint32_t> ahead(size, 0);
  Order successor(size, kNone);
  NodeIndex main_root = kNone;
  const auto beats = [&](NodeIndex node, NodeIndex rival) {
    // Between equals the later one wins: side work that is recorded early comes first.
    return rival == kNone || std::pair(ahead[node], node) > std::pair(ahead[rival], rival);
  };
  for (std::size_t i = size; i-- > 0;) {
    const NodeIndex node = topological[i];
    ahead[node] = successor[node] == kNone ? 0 : ahead[successor[node]] + 1;
    NodeIndex& holder = preferred_parent[node] == kNone ? main_root : successor[preferred_parent[node]];
    if (beats(node, holder)) {
      holder = node;
    }
  }
  Chains chains{std::vector<std::uint32_t>(size, Chains::kMain)};
  std::uint32_t count = 1;
  for (const NodeIndex node : topological) {
    const NodeIndex parent = preferred_parent[node];
    if (parent != kNone && successor[parent] == node) {
      chains.of[node] = chains.of[parent];
    } else if (node != main_root) {
      chains.of[node] = count++;
    }
  }
  return chains;
}

}  // namespace

std::optional<Chains> captured_chains(const Skeleton& graph) {
  Chains chains{std::vector<std::uint32_t>(graph.nodes().size())};
  auto chain = chains.of.begin();
  for (const Skeleton::Traits& node : graph.nodes()) {
    if (!node.stream) {
      return std::nullopt;
    }
    *chain++ = *node.stream;
  }
  return chains;
}

Chains first_parent_chains(const Dag& dag) {
  return chains_along(dag, [](std::span<const NodeIndex> parents) { return parents.front(); });
}

Chains latest_parent_chains(const Dag& dag) {
  return chains_along(dag, [](std::span<const NodeIndex> parents) { return std::ranges::max(parents); });
}

Order demand_order(const Dag& dag, const Chains& chains) {
  // A visit makes two sweeps over the parents: for those on its own chain, and then for the others.
  struct Visit {
    NodeIndex node = 0;
    std::uint32_t step = 0;
  };
  const Order sinks = sinks_of(dag);
  std::vector<std::uint8_t> visited(dag.size());
  const auto next_of = [&](std::span<const NodeIndex> nodes, std::uint32_t chain, std::uint32_t& step) {
    for (; step < 2 * nodes.size(); ++step) {
      const bool own_only = step < nodes.size();
      const NodeIndex node = nodes[own_only ? step : step - nodes.size()];
      if (visited[node] == 0 && (!own_only || chains.of[node] == chain)) {
        return node;
      }
    }
    return kNone;
  };

  Order order(dag.size());
  std::size_t listed = 0;
  std::vector<Visit> stack(dag.size());
  std::size_t depth = 0;
  for (std::uint32_t sink_step = 0; listed < order.size();) {
    Visit* top = depth == 0 ? nullptr : &stack[depth - 1];
    const NodeIndex next = top == nullptr ? next_of(sinks, Chains::kMain, sink_step)
                                          : next_of(dag.parents(top->node), chains.of[top->node], top->step);
    if (next != kNone) {
      visited[next] = 1;
      stack[depth++] = {next};
    } else if (top != nullptr) {
      order[listed++] = stack[--depth].node;
    } else {
      throw InputError("the graph has a cycle");
    }
  }
  return order;
}

}  // namespace inlane
