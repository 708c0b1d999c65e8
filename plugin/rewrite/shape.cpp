#include "plugin/rewrite/shape.hpp"

#include "plugin/driver/driver.hpp"

namespace inlane {
namespace {

HandleMap<CUgraphNode, NodeIndex> index_of(const std::vector<CUgraphNode>& nodes) {
  HandleMap<CUgraphNode, NodeIndex> index(nodes.size());
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    index.emplace(nodes[i], i);
  }
  return index;
}

}  // namespace

std::optional<std::size_t> plain_chain_length(CUgraph graph) {
  const std::vector<CUgraphNode> nodes = driver::nodes(graph);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const driver::Parents parents = driver::parents(nodes[i]);
    const bool follows = i == 0 ? parents.empty() : parents.size() == 1 && parents[0].node == nodes[i - 1];
    if (!follows || driver::type(nodes[i]) == CU_GRAPH_NODE_TYPE_GRAPH) {
      return std::nullopt;
    }
  }
  return nodes.size();
}

Outline read_outline(CUgraph graph) {
  const std::vector<CUgraphNode> nodes = driver::nodes(graph);
  const auto index = index_of(nodes);
  std::vector<Dag::Arc> arcs;
  arcs.reserve(2 * nodes.size());
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    for (const driver::Parent& parent : driver::parents(nodes[i])) {
      arcs.emplace_back(index.at(parent.node), i);
    }
  }
  return {Dag(nodes.size(), arcs), {nodes.begin(), nodes.end()}};
}

Shape read_shape(CUgraph graph) {
  Shape shape{Graph{}, driver::nodes(graph)};
  const auto index = index_of(shape.nodes);
  shape.graph.nodes.resize(shape.nodes.size());
  for (NodeIndex i = 0; i < shape.nodes.size(); ++i) {
    Node& node = shape.graph.nodes[i];
    node.id = i;
    const driver::Parents parents = driver::parents(shape.nodes[i]);
    node.parents.reserve(parents.size());
    for (const driver::Parent& parent : parents) {
      const CUgraphEdgeData& data = parent.data;
      node.parents.push_back({index.at(parent.node), {data.from_port, data.to_port, data.type}});
    }
  }
  return shape;
}

}  // namespace inlane
