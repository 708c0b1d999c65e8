#include "passes/rewrites/link_lanes.hpp"

#include <algorithm>
#include <utility>

#include "capture/graph/update_pairing.hpp"
#include "passes/layout/link_search.hpp"
#include "passes/model/driver_view.hpp"
#include "passes/model/editability.hpp"
#include "passes/model/lane_model.hpp"

namespace inlane {
namespace {

// Knowing which edges are implied takes memory for every lane at every join.
constexpr std::size_t kMostNodesTimesWidth = std::size_t{1} << 24U;
// Finding a node's implied parents takes time in the square of their number.
constexpr std::size_t kMostParentsCompared = 64;
// Putting dropped edges back in their order costs every update time in proportion to the graph.
constexpr std::size_t kMostNodesForALane = 100;

struct Freedom {
  bool may_drop = false;
  std::size_t pairings = 1;  // that an update can try
};

// Nodes at one depth are unordered, so no graph has fewer lanes than its fullest depth has nodes.
std::size_t lower_bound_on_lanes(const FlatGraph& graph) {
  const Dag& dag = graph.dag;
  std::vector<std::uint32_t> depth(dag.size(), 0);
  std::vector<std::uint32_t> at_depth(dag.size(), 0);
  std::uint32_t most = 1;
  for (const NodeIndex node : topological_order(dag)) {
    for (const NodeIndex parent : dag.parents(node)) {
      depth[node] = std::max(depth[node], depth[parent] + 1);
    }
    if (graph.kinds[node] != NodeKind::kEmpty) {
      most = std::max(most, ++at_depth[depth[node]]);
    }
  }
  return most;
}

std::vector<bool> closed_nodes(const Graph& graph, const Skeleton& skeleton, std::size_t pairings) {
  std::vector<bool> closed = sinks_of(skeleton.dag()).size() > 1
                                 ? ambiguous_nodes(topology_of(graph), pairings)
                                 : std::vector<bool>(graph.nodes.size());
  for (NodeIndex node = 0; node < closed.size(); ++node) {
    closed[node] = closed[node] || skeleton.nodes()[node].has_special_edge;
  }
  return closed;
}

// The implied edges go from every node with more than `most_children`.
Dag without_implied_edges(const Skeleton& graph, const Implications& implications,
                          std::size_t most_children) {
  const Dag& dag = graph.dag();
  const Dag firm = graph.firm_edges();
  const Reachability order(firm);
  std::vector<Dag::Arc> arcs;
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    const bool stays = implications.is_closed(node) || dag.parents(node).size() > kMostParentsCompared;
    for (const NodeIndex parent : dag.parents(node)) {
      if (stays || dag.children(parent).size() <= most_children ||
          std::ranges::none_of(firm.parents(node), [&](NodeIndex other) {
            return other != parent && order.reaches(parent, other);
          })) {
        arcs.emplace_back(parent, node);
      }
    }
  }
  return {dag.size(), arcs};
}

bool breaks_chains(const Node& node) {
  return !runs_as_kernel(node.work) && node.work.kind != NodeKind::kEmpty &&
         node.work.kind != NodeKind::kChildGraph;
}

// A kernel that joins kernels from behind different nodes of other kinds is started by helpers, and these
// take the lanes of its parents with them. An edge from the latest such node spares it the helpers.
Dag without_merges(const Graph& graph, const Dag& edges, const Implications& implications) {
  const Order visits = visiting_order(edges);
  // Both hold turns, counted from 1: where the run of kernels that leads to a node starts, and the last node
  // of another kind on the way to it.
  Order start(edges.size());
  Order breaker(edges.size());
  std::vector<Dag::Arc> arcs;
  for (NodeIndex turn = 1; turn <= visits.size(); ++turn) {
    const NodeIndex node = visits[turn - 1];
    bool starts_run = edges.parents(node).empty() || breaks_chains(graph.nodes[node]);
    bool merges = false;
    for (const NodeIndex parent : edges.parents(node)) {
      arcs.emplace_back(parent, node);
      starts_run = starts_run || breaks_chains(graph.nodes[parent]);
      merges = merges || (start[node] != 0 && start[node] != start[parent]);
      start[node] = std::max(start[node], start[parent]);
      breaker[node] = std::max(breaker[node], breaker[parent]);
    }
    if (merges && !starts_run && breaker[node] != 0 && runs_as_kernel(graph.nodes[node].work) &&
        !implications.is_closed(node) && implications.implies(visits[breaker[node] - 1], node)) {
      arcs.emplace_back(visits[breaker[node] - 1], node);
      starts_run = true;
    }
    start[node] = starts_run ? turn : start[node];
    breaker[node] = breaks_chains(graph.nodes[node]) ? turn : breaker[node];
  }
  return {edges.size(), arcs};
}

struct Layout {
  Dag edges;
  Links links;
};

// The parents that stay keep their places, and new ones follow.
Graph with_edges(Graph graph, const Layout& layout) {
  Order wanted;
  for (NodeIndex node = 0; node < layout.edges.size(); ++node) {
    wanted.assign(layout.edges.parents(node).begin(), layout.edges.parents(node).end());
    if (layout.links.from[node] != kNoLink) {
      wanted.push_back(layout.links.from[node]);
    }
    EdgeList& parents = graph.nodes[node].parents;
    const auto [own_rest, wanted_rest] = std::ranges::mismatch(parents, wanted, {}, &Edge::from);
    const auto is_unwanted = [&](const Edge& edge) { return std::ranges::count(wanted, edge.from) == 0; };
    parents.erase(std::remove_if(own_rest, parents.end(), is_unwanted), parents.end());
    for (const NodeIndex parent : std::span(wanted_rest, wanted.end())) {
      if (std::ranges::count(parents, parent, &Edge::from) == 0) {
        parents.push_back({parent});
      }
    }
  }
  return graph;
}

std::optional<Graph> with_own_nodes_linked(const Graph& graph, const Skeleton& skeleton, Freedom freedom) {
  const std::size_t size = graph.nodes.size();
  const FlatGraph flat = skeleton.flat();
  const std::size_t lanes = predict_lanes(flat, present_order(size)).count;
  const std::size_t floor = lower_bound_on_lanes(flat);
  if (lanes <= floor || size * floor > kMostNodesTimesWidth) {
    return std::nullopt;
  }
  const Implications implications(skeleton, closed_nodes(graph, skeleton, freedom.pairings));
  Layout best{skeleton.dag(), find_links({skeleton, skeleton.dag(), implications, floor, !freedom.may_drop})};
  const auto try_edges = [&](Dag edges, std::size_t to_beat) {
    if (Links links = find_links({skeleton, edges, implications, floor, true}); links.lanes < to_beat) {
      best = {std::move(edges), std::move(links)};
    }
  };
  const bool is_mixed = std::ranges::any_of(graph.nodes, breaks_chains);
  if (is_mixed && best.links.lanes > floor) {
    try_edges(without_merges(graph, skeleton.dag(), implications), best.links.lanes);
  }

  const std::size_t toll = (size - 1) / kMostNodesForALane;
  const std::size_t without_drops = best.links.lanes - std::min(toll, best.links.lanes);
  const auto to_beat = [&] { return std::min(without_drops, best.links.lanes); };
  if (freedom.may_drop && to_beat() > floor) {
    // The helpers of a node with three or more children open lanes for them.
    try_edges(without_implied_edges(skeleton, implications, 2), to_beat());
  }
  if (freedom.may_drop && is_mixed && to_beat() > floor) {
    try_edges(without_merges(graph, without_implied_edges(skeleton, implications, 0), implications),
              to_beat());
  }
  return best.links.lanes < lanes ? std::optional(with_edges(graph, best)) : std::nullopt;
}

std::optional<Graph> linked(const Graph& graph, Freedom freedom) {
  const Skeleton skeleton(graph);
  std::optional<Graph> inside;
  // An update has to know which body is which without asking the driver.
  const std::vector<bool> ambiguous =
      skeleton.has(NodeKind::kChildGraph) ? ambiguous_nodes(topology_of(graph), 1) : std::vector<bool>();
  for (std::size_t node = 0; node < ambiguous.size(); ++node) {
    for (const Graph& body : ambiguous[node] ? std::span<const Graph>() : graph.nodes[node].bodies) {
      if (std::optional<Graph> better = linked(body, {.may_drop = freedom.may_drop})) {
        (inside ? *inside : inside.emplace(graph)).nodes[node].bodies[0] = *std::move(better);
      }
    }
  }
  // A child graph was judged by itself, but the driver schedules it together with its parent.
  if (!inside || predict_lanes(*inside).count >= predict_lanes(skeleton).count) {
    return with_own_nodes_linked(graph, skeleton, freedom);
  }
  std::optional<Graph> whole = with_own_nodes_linked(*inside, Skeleton(*inside), freedom);
  return whole ? std::move(whole) : std::move(inside);
}

// An update can only try a second pairing if the links of the first can be taken back.
Freedom freedom_in(const Graph& graph, bool may_drop) {
  return can_remove_edges(graph) ? Freedom{may_drop, kMostPairings} : Freedom{};
}

}  // namespace

std::optional<Graph> link_lanes(const Graph& graph) { return linked(graph, freedom_in(graph, true)); }

std::optional<Graph> link_lanes_dropping_nothing(const Graph& graph) {
  return linked(graph, freedom_in(graph, false));
}

std::vector<bool> closed_to_links(const Graph& graph) {
  return closed_nodes(graph, Skeleton(graph), freedom_in(graph, true).pairings);
}

}  // namespace inlane
