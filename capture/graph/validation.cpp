#include "capture/graph/validation.hpp"

#include <algorithm>

#include "capture/graph/dag.hpp"
#include "capture/support/error.hpp"
#include "capture/support/format.hpp"

namespace inlane {
namespace {

[[noreturn]] void reject(std::size_t node, const std::string& problem) {
  throw InputError(fmt::format("node {} {}", node, problem));
}

void validate_parents(const Graph& graph) {
  const std::size_t size = graph.nodes.size();
  std::vector<std::size_t> last_child(size, size);
  for (std::size_t i = 0; i < size; ++i) {
    for (const Edge& edge : graph.nodes[i].parents) {
      if (edge.from >= size) {
        reject(i, fmt::format("has parent {}, which does not exist", edge.from));
      }
      // Two edges between one pair are legal where their ports differ.
      if (std::exchange(last_child[edge.from], i) == i &&
          std::ranges::count(graph.nodes[i].parents, edge) > 1) {
        reject(i, fmt::format("lists parent {} twice", edge.from));
      }
    }
  }
}

void validate_references(const Graph& graph) {
  const auto has_site = [&](const Work& work) { return !work.site || *work.site < graph.sites.size(); };
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (!has_site(node.work) || (node.stray && *node.stray >= graph.strays.size())) {
      reject(i, "names a site or a stray that does not exist");
    }
  }
  NodeIndex earliest = 0;
  for (const Stray& stray : graph.strays) {
    if (!has_site(stray.work) || stray.position > graph.nodes.size() ||
        stray.position < std::exchange(earliest, stray.position)) {
      throw InputError("a stray is out of order, or names a site or a position that does not exist");
    }
  }
}

}  // namespace

void validate(const Graph& graph) {
  const std::size_t size = graph.nodes.size();
  std::vector<bool> seen(size);
  for (std::size_t i = 0; i < size; ++i) {
    const Node& node = graph.nodes[i];
    if (node.id >= size || seen[node.id]) {
      reject(i, fmt::format("has id {}, which is repeated or out of range", node.id));
    }
    seen[node.id] = true;
    if (node.bodies.size() != (node.work.kind == NodeKind::kChildGraph ? 1U : 0U)) {
      reject(i, "must hold one graph if it is a child-graph node, and none otherwise");
    }
    for (const Graph& body : node.bodies) {
      validate(body);
    }
  }
  for (const StreamWait& wait : graph.waits) {
    if (std::ranges::any_of(wait.nodes, [&](NodeIndex id) { return id >= size; })) {
      throw InputError("a fork or join names a node that does not exist");
    }
  }
  validate_references(graph);
  validate_parents(graph);
  topological_order(Dag(graph));
}

}  // namespace inlane
