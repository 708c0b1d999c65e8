#include "passes/model/skeleton.hpp"

#include <algorithm>
#include <utility>

#include "capture/graph/validation.hpp"

namespace inlane {

Skeleton::Skeleton(const Graph& graph) : graph_(graph), nodes_(graph.nodes.size()), dag_(read_nodes()) {}

Dag Skeleton::read_nodes() {
  const std::size_t size = nodes_.size();
  std::vector<std::uint32_t> starts(size + 1);
  Order parents(2 * size);
  std::uint32_t count = 0;
  for (NodeIndex i = 0; i < size; ++i) {
    const Node& node = graph_.nodes[i];
    nodes_[i] = {node.id, node.work.stream, node.work.kind, node.work.fixed, node.work.may_wait};
    kinds_ |= 1U << static_cast<unsigned>(node.work.kind);
    if (count + node.parents.size() > parents.size()) {
      parents.resize(2 * (count + node.parents.size()));
    }
    for (const Edge& edge : node.parents) {
      if (edge.from >= size) {
        validate(graph_);  // throws, and names the node
      }
      if (edge.data != EdgeData{}) {
        nodes_[i].has_special_edge = has_special_edges_ = true;
      }
      if (edge.data.type != 0) {
        programmatic_.emplace_back(edge.from, i);
      }
      parents[count++] = edge.from;
    }
    starts[i + 1] = count;
  }
  parents.resize(count);
  std::ranges::sort(programmatic_);
  return {std::move(starts), std::move(parents)};
}

Dag Skeleton::full_edges() const {
  return has_special_edges_ ? Dag(graph_, [](const Edge& edge) { return edge.data == EdgeData{}; }) : dag_;
}

Dag Skeleton::firm_edges() const {
  if (!has(NodeKind::kMemset) && !has(NodeKind::kChildGraph)) {
    return full_edges();
  }
  return {graph_, [&](const Edge& edge) {
            const NodeKind source = nodes_[edge.from].kind;
            return edge.data == EdgeData{} && source != NodeKind::kMemset && source != NodeKind::kChildGraph;
          }};
}

FlatGraph Skeleton::flat(const Dag& edges) const {
  if (has(NodeKind::kChildGraph)) {
    return flatten(graph_, edges);
  }
  const std::size_t size = nodes_.size();
  FlatGraph flat{edges, present_order(size + 1), std::vector<const Work*>(size), std::vector<NodeKind>(size),
                 programmatic_};
  std::ranges::transform(graph_.nodes, flat.work.begin(), [](const Node& node) { return &node.work; });
  std::ranges::transform(nodes_, flat.kinds.begin(), &Traits::kind);
  return flat;
}

}  // namespace inlane
