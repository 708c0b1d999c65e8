#include "plugin/graph_reader.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "capture/error.hpp"
#include "plugin/captures.hpp"
#include "plugin/driver.hpp"
#include "plugin/node_reader.hpp"

namespace inlane {
namespace {

Graph read_nested(CUgraph handle, const CaptureRecord* capture, NodeReader& reader, int depth) {
  if (depth > kMaxNesting) {
    throw InputError("its child graphs nest more than " + std::to_string(kMaxNesting) + " deep");
  }
  Shape shape = read_shape(handle);
  if (capture != nullptr) {
    capture->annotate(shape.graph, shape.handles());
  }
  for (Node& node : shape.graph.nodes) {
    const auto stream = node.work.stream;
    node.work =
        reader.read(shape.nodes[node.id], stream && capture != nullptr ? context_of(*capture) : nullptr);
    node.work.stream = stream;
    if (node.work.kind == NodeKind::kChildGraph) {
      const Graph& body = node.bodies.emplace_back(
          read_nested(driver::child_graph(shape.nodes[node.id]), nullptr, reader, depth + 1));
      node.work.may_wait =
          std::ranges::any_of(body.nodes, [](const Node& inner) { return inner.work.may_wait; });
    }
  }
  return std::move(shape.graph);
}

}  // namespace

std::optional<std::size_t> plain_chain_length(CUgraph graph) {
  const std::vector<CUgraphNode> nodes = driver::nodes(graph);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const std::vector<driver::Parent> parents = driver::parents(nodes[i]);
    const bool follows = i == 0 ? parents.empty() : parents.size() == 1 && parents[0].node == nodes[i - 1];
    if (!follows || driver::type(nodes[i]) == CU_GRAPH_NODE_TYPE_GRAPH) {
      return std::nullopt;
    }
  }
  return nodes.size();
}

Shape read_shape(CUgraph graph) {
  Shape shape{{}, driver::nodes(graph)};
  std::unordered_map<CUgraphNode, NodeIndex> index(shape.nodes.size());
  for (NodeIndex i = 0; i < shape.nodes.size(); ++i) {
    index.emplace(shape.nodes[i], i);
  }
  shape.graph.nodes.resize(shape.nodes.size());
  for (NodeIndex i = 0; i < shape.nodes.size(); ++i) {
    Node& node = shape.graph.nodes[i];
    node.id = i;
    for (const driver::Parent& parent : driver::parents(shape.nodes[i])) {
      const CUgraphEdgeData& data = parent.data;
      node.parents.push_back({index.at(parent.node), {data.from_port, data.to_port, data.type}});
    }
  }
  return shape;
}

Graph read_graph(CUgraph graph, const ReadOptions& options) {
  NodeReader reader(options.shared, options.all_attributes);
  return read_nested(graph, options.capture, reader, 0);
}

}  // namespace inlane
