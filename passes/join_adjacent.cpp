#include "passes/join_adjacent.hpp"

#include <algorithm>
#include <utility>

#include "passes/implied_edges.hpp"
#include "passes/lane_model.hpp"
#include "passes/layout_search.hpp"

namespace inlane {
namespace {

// Candidates depend on the present layout, so this repeats until none helps. A second run then finds nothing.
std::optional<Graph> improved(const Graph& graph, const Skeleton& skeleton, Edges edges) {
  std::optional<Graph> result;
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    if (skeleton.nodes()[node].kind == NodeKind::kChildGraph) {
      const Graph& body = graph.nodes[node].bodies.at(0);
      if (std::optional<Graph> better = improved(body, Skeleton(body), edges)) {
        (result ? *result : result.emplace(graph)).nodes[node].bodies[0] = *std::move(better);
      }
    }
  }
  while (const std::optional<Layout> layout =
             result ? better_layout(Skeleton(*result), edges) : better_layout(skeleton, edges)) {
    result = reordered(result ? *result : graph, layout->order);
    if (layout->edges) {
      set_edges(*result, *layout->edges, layout->order);
    }
    if (layout->unbeatable) {
      break;
    }
  }
  return result;
}

std::optional<Graph> improved_as_a_whole(const Graph& graph, Edges edges) {
  const Skeleton skeleton(graph);
  std::optional<Graph> result = improved(graph, skeleton, edges);
  // A child graph was judged by itself, but the driver schedules it together with its parent.
  if (result && skeleton.has(NodeKind::kChildGraph) &&
      predict_lanes(*result).count >= predict_lanes(skeleton).count) {
    return std::nullopt;
  }
  return result;
}

}  // namespace

std::optional<Graph> join_adjacent(const Graph& graph) {
  return improved_as_a_whole(graph, Edges::kMayChange);
}

std::optional<Graph> join_adjacent_keeping_edges(const Graph& graph) {
  return improved_as_a_whole(graph, Edges::kKept);
}

}  // namespace inlane
