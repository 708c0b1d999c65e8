#include "passes/lane_openers.hpp"

#include <algorithm>
#include <map>

namespace inlane {
namespace {

NodeIndex culprit_for(NodeIndex opener, const Dag& dag, const Lanes& lanes) {
  for (const NodeIndex parent : dag.parents(opener)) {
    for (const NodeIndex sibling : dag.children(parent)) {
      if (sibling < opener && lanes.of[sibling] == lanes.of[parent]) {
        return sibling;
      }
    }
  }
  return opener;
}

NodeIndex join_after(NodeIndex node, const Dag& dag) {
  while (!dag.children(node).empty()) {
    node = dag.children(node).front();
    if (dag.parents(node).size() > 1) {
      break;
    }
  }
  return node;
}

}  // namespace

std::vector<Culprit> culprits_in(const Graph& graph, const Lanes& lanes) {
  const Dag dag(graph);
  std::map<std::pair<NodeKind, std::string>, Culprit> by_kernel;
  std::uint32_t opened = 1;
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    if (lanes.of[node] >= opened) {
      opened = lanes.of[node] + 1;
      const NodeIndex culprit = culprit_for(node, dag, lanes);
      const Work& work = graph.nodes[culprit].work;
      ++by_kernel.try_emplace({work.kind, work.name}, Culprit{culprit, node}).first->second.lanes;
    }
  }
  std::vector<Culprit> culprits;
  std::ranges::transform(by_kernel, std::back_inserter(culprits),
                         [](const auto& entry) { return entry.second; });
  std::ranges::stable_sort(culprits, std::greater(), &Culprit::lanes);
  for (Culprit& culprit : culprits) {
    culprit.join = join_after(culprit.node, dag);
  }
  return culprits;
}

}  // namespace inlane
