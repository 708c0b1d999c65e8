#include "passes/demand_order.hpp"

#include <algorithm>
#include <limits>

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

std::optional<Chains> captured_chains(const Graph& graph) {
  Chains chains;
  for (const Node& node : graph.nodes) {
    if (!node.work.stream) {
      return std::nullopt;
    }
    chains.of.push_back(*node.work.stream);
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
  // A stack visits in reverse, so this pushes the nodes that belong to `chain` last.
  struct Visit {
    NodeIndex node = 0;
    bool parents_done = false;
  };
  std::vector<Visit> stack;
  const auto push = [&](std::span<const NodeIndex> nodes, std::uint32_t chain) {
    for (const bool own : {false, true}) {
      for (std::size_t i = nodes.size(); i-- > 0;) {
        if ((chains.of[nodes[i]] == chain) == own) {
          stack.push_back({nodes[i], false});
        }
      }
    }
  };
  push(sinks_of(dag), Chains::kMain);

  Order order;
  order.reserve(dag.size());
  std::vector<bool> visited(dag.size());
  while (!stack.empty()) {
    const Visit visit = stack.back();
    stack.pop_back();
    if (visit.parents_done) {
      order.push_back(visit.node);
    } else if (!visited[visit.node]) {
      visited[visit.node] = true;
      stack.push_back({visit.node, true});
      push(dag.parents(visit.node), chains.of[visit.node]);
    }
  }
  return order;
}

}  // namespace inlane
