#include "capture/graph/reachability.hpp"

#include <algorithm>
#include <utility>

namespace inlane {

Reachability::Reachability(const Dag& dag) : Reachability(dag.size()) {
  marks_.reserve(dag.edge_count());
  for (const NodeIndex node : topological_order(dag)) {
    add(node, dag.parents(node));
  }
}

// Once all chains have met, a mark's place is its chain, and nothing needs sorting.
void Reachability::append_merged_complete(std::span<const NodeIndex> parents) {
  const std::size_t first = marks_.size();
  marks_.resize(first + chains_.size());
  const std::span<Mark> merged = std::span(marks_).subspan(first);
  const auto meet = [&](const Mark& mark) {
    merged[mark.chain] = {mark.chain, std::max(merged[mark.chain].length, mark.length)};
  };
  for (const NodeIndex parent : parents) {
    std::ranges::for_each(others(entries_[parent]), meet);
    meet(entries_[parent].own);
  }
}

void Reachability::append_merged(std::span<const NodeIndex> parents) {
  if (std::ranges::any_of(parents,
                          [&](NodeIndex parent) { return entries_[parent].count == chains_.size(); })) {
    append_merged_complete(parents);
    return;
  }
  longest_.resize(chains_.size());
  met_.clear();
  const auto meet = [&](const Mark& mark) {
    if (longest_[mark.chain] == 0) {
      met_.push_back(mark.chain);
    }
    longest_[mark.chain] = std::max(longest_[mark.chain], mark.length);
  };
  for (const NodeIndex parent : parents) {
    std::ranges::for_each(others(entries_[parent]), meet);
    meet(entries_[parent].own);
  }
  std::ranges::sort(met_);
  for (const std::uint32_t chain : met_) {
    marks_.push_back({chain, std::exchange(longest_[chain], 0)});
  }
}

void Reachability::add(NodeIndex node, std::span<const NodeIndex> parents) {
  Entry& entry = entries_[node];
  if (parents.size() == 1 && ends_chain(entries_[parents[0]].own)) {
    entry = entries_[parents[0]];
  } else {
    entry.first = marks_.size();
    append_merged(parents);
    entry.count = marks_.size() - entry.first;
    const std::span<const Mark> marks = others(entry);
    const auto open = std::ranges::find_if(marks, [&](const Mark& mark) { return ends_chain(mark); });
    entry.own.chain = open == marks.end() ? static_cast<std::uint32_t>(chains_.size()) : open->chain;
    chains_.resize(std::max<std::size_t>(chains_.size(), entry.own.chain + 1));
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
  const std::span<const Mark> marks = others(entry);
  if (wanted.chain < marks.size() && marks[wanted.chain].chain == wanted.chain) {  // as once all have met
    return marks[wanted.chain].length >= wanted.length;
  }
  const auto found = std::ranges::lower_bound(marks, wanted.chain, {}, &Mark::chain);
  return found != marks.end() && found->chain == wanted.chain && found->length >= wanted.length;
}

}  // namespace inlane
