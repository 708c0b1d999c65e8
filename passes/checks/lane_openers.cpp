#include "passes/checks/lane_openers.hpp"

#include <algorithm>
#include <map>

#include "passes/layout/demand_order.hpp"

namespace inlane {
namespace {

// A join that takes over a side stream's lane is not to blame.
NodeIndex culprit_for(NodeIndex opener, const Graph& graph, const Dag& dag, const Lanes& lanes) {
  for (const NodeIndex parent : dag.parents(opener)) {
    for (const NodeIndex sibling : dag.children(parent)) {
      if (sibling < opener && lanes.of[sibling] == lanes.of[parent] &&
          graph.nodes[sibling].work.stream >= graph.nodes[opener].work.stream) {
        return sibling;
      }
    }
  }
  return opener;
}

Chains likeliest_chains(const Skeleton& graph) {
  if (std::optional<Chains> captured = captured_chains(graph)) {
    return *std::move(captured);
  }
  const Dag& dag = graph.dag();
  const FlatGraph flat = graph.flat();
  return std::ranges::min(
      {first_parent_chains(dag), latest_parent_chains(dag)}, {},
      [&](const Chains& chains) { return predict_lanes(flat, demand_order(dag, chains)).count; });
}

std::optional<NodeIndex> parent_on_chain(NodeIndex node, const Dag& dag, const Chains& chains) {
  const auto found = std::ranges::find(dag.parents(node), chains.of[node],
                                       [&](NodeIndex parent) { return chains.of[parent]; });
  return found == dag.parents(node).end() ? std::nullopt : std::optional(*found);
}

// Chains are numbered outwards from the main one, so a fork comes from a lower one.
NodeIndex head_of_branch(NodeIndex node, const Dag& dag, const Chains& chains) {
  while (std::ranges::none_of(dag.parents(node),
                              [&](NodeIndex parent) { return chains.of[parent] < chains.of[node]; })) {
    const std::optional<NodeIndex> earlier = parent_on_chain(node, dag, chains);
    if (!earlier) {
      break;
    }
    node = *earlier;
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
      const NodeIndex culprit = culprit_for(node, graph, dag, lanes);
      const Work& work = graph.nodes[culprit].work;
      ++by_kernel.try_emplace({work.kind, work.name}, Culprit{culprit, node}).first->second.lanes;
    }
  }
  std::vector<Culprit> culprits;
  std::ranges::transform(by_kernel, std::back_inserter(culprits),
                         [](const auto& entry) { return entry.second; });
  std::ranges::stable_sort(culprits, std::greater(), &Culprit::lanes);
  return culprits;
}

std::vector<EarlyBranch> early_branches(const Graph& graph) {
  const Skeleton skeleton(graph);
  const Dag& dag = skeleton.dag();
  const Chains chains = likeliest_chains(skeleton);
  std::vector<EarlyBranch> branches;
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> known;
  for (NodeIndex join = 0; join < dag.size(); ++join) {
    const std::optional<NodeIndex> own = parent_on_chain(join, dag, chains);
    for (const NodeIndex end : dag.parents(join)) {
      if (own && chains.of[end] > chains.of[join] && end < *own) {
        const NodeIndex head = head_of_branch(end, dag, chains);
        const auto [entry, is_new] =
            known.try_emplace({graph.nodes[head].work.name, graph.nodes[join].work.name}, branches.size());
        ++(is_new ? branches.emplace_back(EarlyBranch{head, *own, join}) : branches[entry->second]).count;
      }
    }
  }
  return branches;
}

}  // namespace inlane
