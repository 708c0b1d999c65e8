#include "capture/graph/graph.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace inlane {
namespace {

constexpr std::array<std::string_view, static_cast<std::size_t>(NodeKind::kUnknown) + 1> kKindNames = {
    "kernel",       "memcpy",       "memset",           "host",           "child-graph", "empty",
    "event-wait",   "event-record", "semaphore-signal", "semaphore-wait", "alloc",       "free",
    "batch-mem-op", "conditional",  "unknown"};

}  // namespace

bool Node::operator==(const Node& other) const = default;

std::string_view kind_name(NodeKind kind) { return kKindNames.at(static_cast<std::size_t>(kind)); }

std::optional<NodeKind> kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) {
    return std::nullopt;
  }
  return static_cast<NodeKind>(found - kKindNames.begin());
}

std::size_t count_edges(const Graph& graph) {
  std::size_t edges = 0;
  for (const Node& node : graph.nodes) {
    edges += node.parents.size();
  }
  return edges;
}

bool has_child_graphs(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return !node.bodies.empty(); });
}

Site site_of(const Graph& graph, const Work& work) { return work.site ? graph.sites.at(*work.site) : Site{}; }

std::vector<Access> accesses_within(const Node& node) {
  std::vector<Access> accesses = node.work.accesses;
  for (const Graph& body : node.bodies) {
    for (const Node& inner : body.nodes) {
      std::ranges::copy(accesses_within(inner), std::back_inserter(accesses));
    }
  }
  return accesses;
}

Order present_order(std::size_t size) {
  Order order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order positions_in(std::span<const NodeIndex> order) {
  Order position(order.size());
  for (NodeIndex i = 0; i < order.size(); ++i) {
    position[order[i]] = i;
  }
  return position;
}

Graph reordered(const Graph& graph, std::span<const NodeIndex> order) {
  const Order position = positions_in(order);
  Graph result{{}, graph.waits, graph.strays, graph.sites};
  result.nodes.reserve(order.size());
  for (const NodeIndex old : order) {
    for (Edge& edge : result.nodes.emplace_back(graph.nodes[old]).parents) {
      edge.from = position[edge.from];
    }
  }
  return result;
}

std::size_t count_kept(const Graph& graph) {
  const std::vector<Node>& nodes = graph.nodes;
  std::size_t kept = 0;
  while (kept < nodes.size() && !is_fill(nodes[kept].work) &&
         (kept == 0 || nodes[kept - 1].id <= nodes[kept].id)) {
    ++kept;
  }
  return kept;
}

}  // namespace inlane
