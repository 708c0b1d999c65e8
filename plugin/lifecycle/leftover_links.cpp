#include "plugin/lifecycle/leftover_links.hpp"

#include <algorithm>

#include "plugin/rewrite/placement.hpp"
#include "plugin/state/process.hpp"

namespace inlane {
namespace {

Graph without_links(CUgraph graph, Graph read, std::span<const driver::Arc> links) {
  const Nodes nodes = driver::nodes(graph);
  for (Node& node : read.nodes) {
    const auto is_link = [&](const Edge& edge) {
      return std::ranges::count(links, driver::Arc{handle_of(edge, nodes), nodes.at(node.id)}) > 0;
    };
    erase_edges(node.parents, is_link);
    for (Graph& body : node.bodies) {
      body = without_links(driver::child_graph(nodes.at(node.id)), std::move(body), links);
    }
  }
  return read;
}

struct EdgeArrays {
  Nodes from;
  Nodes to;
  std::vector<CUgraphEdgeData> data;
};

// Returns the edges that the graph does not have as links yet, or nothing if it has no links.
std::optional<EdgeArrays> take_over_links(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                          const CUgraphEdgeData* data, size_t count) noexcept {
  std::optional<EdgeArrays> rest;
  if (Process* state = existing_process();
      state != nullptr && from != nullptr && to != nullptr && count > 0) {
    guarded([&] {
      if (!state->graphs.has_leftover_links(graph)) {
        return;
      }
      EdgeArrays others;
      for (size_t i = 0; i < count; ++i) {
        const driver::Arc arc{{from[i], data == nullptr ? CUgraphEdgeData{} : data[i]}, to[i]};
        if (!state->graphs.hand_over_link(graph, arc)) {
          others.from.push_back(arc.parent.node);
          others.to.push_back(arc.child);
          others.data.push_back(arc.parent.data);
        }
      }
      rest = std::move(others);
    });
  }
  return rest;
}

}  // namespace

SharedPlan plan_of_leftover(CUgraph graph, const Graph& read, std::span<const driver::Arc> links) {
  return make_plan(without_links(graph, read, links), read, nullptr);
}

CUresult add_edges(Next<CUgraph, const CUgraphNode*, const CUgraphNode*, size_t> next, CUgraph graph,
                   const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  const std::optional<EdgeArrays> rest = take_over_links(graph, from, to, nullptr, count);
  if (!rest) {
    return next(graph, from, to, count);
  }
  return rest->to.empty() ? CUDA_SUCCESS : next(graph, rest->from.data(), rest->to.data(), rest->to.size());
}

CUresult add_edges(Next<CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*, size_t> next,
                   CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, const CUgraphEdgeData* data,
                   size_t count) {
  const std::optional<EdgeArrays> rest = take_over_links(graph, from, to, data, count);
  if (!rest) {
    return next(graph, from, to, data, count);
  }
  return rest->to.empty()
             ? CUDA_SUCCESS
             : next(graph, rest->from.data(), rest->to.data(), rest->data.data(), rest->to.size());
}

}  // namespace inlane
