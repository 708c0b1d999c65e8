#include "capture/reachability.hpp"

#include <algorithm>
#include <utility>

namespace inlane {

Reachability::Reachability(const Dag& dag) : Reachability(dag.size()) {
  for (const NodeIndex node : topological_order(dag)) {
    add(node, dag.parents(node));
  }
}

Reachability::Marks Reachability::merged(std::span<const NodeIndex> parents) const {
  Marks marks;
  for (const NodeIndex parent : parents) {
    const Entry& entry = entries_[parent];
    marks.push_back(entry.own);
    marks.insert(marks.end(), entry.others->begin(), entry.others->end());
  }
  std::ranges::sort(marks, {}, [](const Mark& mark) { return std::pair(mark.chain, ~mark.length); });
  marks.erase(std::ranges::unique(marks, {}, &Mark::chain).begin(), marks.end());
  marks.shrink_to_fit();
  return marks;
}

void Reachability::add(NodeIndex node, std::span<const NodeIndex> parents) {
  Entry& entry = entries_[node];
  if (parents.size() == 1 && ends_chain(entries_[parents[0]].own)) {
    entry = entries_[parents[0]];
  } else {
    Marks marks = merged(parents);
    const auto open = std::ranges::find_if(marks, [&](const Mark& mark) { return ends_chain(mark); });
    entry.own.chain = open == marks.end() ? static_cast<std::uint32_t>(chains_.size()) : open->chain;
    chains_.resize(std::max<std::size_t>(chains_.size(), entry.own.chain + 1));
    entry.others = std::make_shared<const Marks>(std::move(marks));
  }
  chains_[entry.own.chain].push_back(node);
  entry.own.length = static_cast<std::uint32_t>(chains_[entry.own.chain].size());
}

bool Reachability::reaches(NodeIndex from, NodeIndex to) const {
  const Mark& wanted = entries_[from].own;
  const Entry& entry = entries_[to];
  if (entry.own.chain == wanted.chain) {
    return entry.own.length >= wanted.length;
  }
  const auto found = std::ranges::lower_bound(*entry.others, wanted.chain, {}, &Mark::chain);
  return found != entry.others->end() && found->chain == wanted.chain && found->length >= wanted.length;
}

}  // namespace inlane
