#include "passes/rewrites/serialize.hpp"

#include <algorithm>
#include <numeric>
#include <queue>
#include <random>
#include <utility>

namespace inlane {
namespace {

// Unordered nodes that may wait on another GPU need each other to run, for all that we know.
void require_ordered_waiters(const Graph& graph) {
  const Dag dag(graph);
  std::vector<std::size_t> waiters_before(dag.size());
  std::size_t waiters = 0;
  for (const NodeIndex node : topological_order(dag)) {
    for (const NodeIndex parent : dag.parents(node)) {
      waiters_before[node] = std::max(waiters_before[node], waiters_before[parent]);
    }
    if (graph.nodes[node].work.may_wait && ++waiters_before[node] != ++waiters) {
      throw Declined("it has unordered nodes that may wait on another GPU, which could hang in one chain");
    }
  }
}

}  // namespace

Order legal_order(const Dag& dag, Seed seed) {
  std::vector<std::uint64_t> rank(dag.size());
  if (seed) {
    std::ranges::generate(rank, std::mt19937_64(*seed));
  }
  using Entry = std::pair<std::uint64_t, NodeIndex>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  std::vector<std::size_t> waiting(dag.size());
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    waiting[node] = dag.parents(node).size();
    if (waiting[node] == 0) {
      ready.emplace(rank[node], node);
    }
  }
  Order order;
  while (!ready.empty()) {
    order.push_back(ready.top().second);
    ready.pop();
    for (const NodeIndex child : dag.children(order.back())) {
      if (--waiting[child] == 0) {
        ready.emplace(rank[child], child);
      }
    }
  }
  return order;
}

Graph chained(Graph graph, std::span<const NodeIndex> order) {
  for (std::size_t i = 1; i < order.size(); ++i) {
    graph.nodes[order[i]].parents = {{order[i - 1]}};
  }
  return graph;
}

std::optional<Graph> serialize(const Graph& graph, Seed seed) {
  require_ordered_waiters(graph);
  Graph result = chained(graph, legal_order(Dag(graph), seed));
  for (Node& node : result.nodes) {
    for (Graph& body : node.bodies) {
      body = serialize(body, seed).value_or(body);
    }
  }
  return result == graph ? std::nullopt : std::optional(std::move(result));
}

}  // namespace inlane
