#include "passes/rewrites/full_edges.hpp"

#include <algorithm>
#include <utility>

namespace inlane {

std::optional<Graph> full_edges(const Graph& graph) {
  Graph result = graph;
  for (Node& node : result.nodes) {
    // Two edges between one pair become one.
    for (const Edge& edge : std::exchange(node.parents, {})) {
      if (std::ranges::count(node.parents, Edge{edge.from}) == 0) {
        node.parents.push_back({edge.from});
      }
    }
    for (Graph& body : node.bodies) {
      body = full_edges(body).value_or(body);
    }
  }
  return result == graph ? std::nullopt : std::optional(std::move(result));
}

}  // namespace inlane
