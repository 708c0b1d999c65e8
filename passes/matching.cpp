// Layers repeat, so no node can be told by its surroundings alone. Both graphs are therefore listed in an
// order that does not depend on how they were recorded, and the lists are aligned. Around each edit that is
// unreliable, so there the match is grown from its neighbours instead.
#include "passes/matching.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>
#include <unordered_map>

#include "capture/dag.hpp"
#include "capture/kernel_name.hpp"
#include "passes/alignment.hpp"

namespace inlane {
namespace {

using Hashes = std::vector<std::uint64_t>;
using NodePair = std::pair<NodeIndex, NodeIndex>;

std::uint64_t mixed(std::uint64_t a, std::uint64_t b) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  constexpr unsigned kHalf = 32;
  const std::uint64_t sum = (a * kOdd + b + 1) * kOdd;
  return (sum ^ (sum >> kHalf)) * kOdd;
}

std::uint64_t shape_hash(const Work& work) {
  const std::uint64_t grid = std::accumulate(work.grid.begin(), work.grid.end(), work.bytes, mixed);
  return std::accumulate(work.block.begin(), work.block.end(), grid, mixed);
}

std::uint64_t label_hash(const Work& work) { return std::hash<std::string>()(work.label); }

struct Side {
  const Graph& graph;
  Dag dag{graph};
  Hashes kernel = kernel_identities(graph);
  Hashes token = kernel;
  Order partner = Order(graph.nodes.size(), kUnmatched);

  [[nodiscard]] std::span<const NodeIndex> next_to(NodeIndex node, bool up) const {
    return up ? dag.parents(node) : dag.children(node);
  }
};

// A facet only tells a kernel's nodes apart if it mostly stayed the same. At another batch size, shapes do
// not.
void add_facet(Side& a, Side& b, std::uint64_t (*facet)(const Work&)) {
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::array<std::size_t, 2>> counts;
  for (const Side* side : {&a, &b}) {
    for (std::size_t i = 0; i < side->kernel.size(); ++i) {
      ++counts[{side->kernel[i], facet(side->graph.nodes[i].work)}].at(side == &a ? 0 : 1);
    }
  }
  std::unordered_map<std::uint64_t, std::array<std::size_t, 3>> totals;  // in a, in b, and in both
  for (const auto& [key, count] : counts) {
    auto& total = totals[key.first];
    total = {total[0] + count[0], total[1] + count[1], total[2] + std::min(count[0], count[1])};
  }
  for (Side* side : {&a, &b}) {
    for (std::size_t i = 0; i < side->kernel.size(); ++i) {
      if (const auto& total = totals[side->kernel[i]]; 2 * total[2] > std::min(total[0], total[1])) {
        side->token[i] = mixed(side->token[i], facet(side->graph.nodes[i].work));
      }
    }
  }
}

// Ever wider views of each node, so that an edit only changes how nodes near it compare.
std::vector<Hashes> views_of(const Side& side) {
  constexpr int kRadius = 3;
  std::vector<Hashes> views = {side.kernel, side.token};
  const auto sum = [](const Hashes& view, std::span<const NodeIndex> nodes) {
    return std::accumulate(nodes.begin(), nodes.end(), std::uint64_t{0},
                           [&](std::uint64_t total, NodeIndex node) { return total + view[node]; });
  };
  for (int radius = 0; radius < kRadius; ++radius) {
    Hashes wider = views.back();
    for (NodeIndex node = 0; node < wider.size(); ++node) {
      wider[node] = mixed(mixed(wider[node], sum(views.back(), side.dag.parents(node))),
                          sum(views.back(), side.dag.children(node)));
    }
    views.push_back(std::move(wider));
  }
  Hashes whole_branch = views.back();
  for (const NodeIndex node : topological_order(side.dag)) {
    if (const auto parents = side.dag.parents(node);
        parents.size() == 1 && side.dag.children(parents[0]).size() == 1) {
      whole_branch[node] = mixed(whole_branch[parents[0]], side.token[node]);
    }
  }
  views.push_back(std::move(whole_branch));
  return views;
}

// A post-order walk from the sinks.
Order canonical_order(const Side& side) {
  const std::vector<Hashes> views = views_of(side);
  std::vector<std::pair<NodeIndex, bool>> pending;  // a node, and whether its parents are done
  const auto visit = [&](std::span<const NodeIndex> nodes) {
    std::vector<std::pair<NodeIndex, std::size_t>> ranked;
    for (const NodeIndex node : nodes) {
      ranked.emplace_back(node, ranked.size());
    }
    std::ranges::sort(ranked, [&](const auto& x, const auto& y) {
      const auto view =
          std::ranges::find_if(views, [&](const Hashes& one) { return one[x.first] != one[y.first]; });
      return view == views.end() ? x.second > y.second : (*view)[x.first] > (*view)[y.first];
    });
    std::ranges::transform(ranked, std::back_inserter(pending),
                           [](const auto& entry) { return std::pair(entry.first, false); });
  };
  Order order;
  std::vector<bool> seen(side.dag.size());
  for (visit(sinks_of(side.dag)); !pending.empty();) {
    const auto [node, ready] = pending.back();
    pending.pop_back();
    if (ready) {
      order.push_back(node);
    } else if (!seen[node]) {
      seen[node] = true;
      pending.emplace_back(node, true);
      visit(side.dag.parents(node));
    }
  }
  return order;
}

class Matcher {
 public:
  Matcher(const Graph& a, const Graph& b) : a_{a}, b_{b} {
    add_facet(a_, b_, shape_hash);
    add_facet(a_, b_, label_hash);
  }

  Matching run() {
    if (is_traced(a_.graph) || is_traced(b_.graph)) {
      // Without edges there is only the order in time, which varies from run to run.
      pair_leftovers(&Side::token, false);
      pair_leftovers(&Side::kernel, false);
    } else {
      match_by_place();
    }
    return {std::move(a_.partner), std::move(b_.partner)};
  }

 private:
  void match_by_place() {
    align_in_order();
    grow_from_all();
    std::vector<NodePair> doubtful;
    for (NodeIndex node = 0; node < a_.dag.size(); ++node) {
      if (const NodeIndex other = a_.partner[node]; other != kUnmatched && !fits(node, other)) {
        doubtful.emplace_back(node, other);
      }
    }
    for (const auto& [node, other] : doubtful) {
      a_.partner[node] = b_.partner[other] = kUnmatched;
    }
    grow_from_all();
    for (const auto& [node, other] : doubtful) {
      link_and_grow(node, other);
    }
    pair_leftovers(&Side::kernel, true);
  }

  void align_in_order() {
    std::array<Order, 2> orders;
    std::array<Hashes, 2> lists;
    for (const std::size_t i : {0U, 1U}) {
      Side& side = i == 0 ? a_ : b_;
      for (NodeIndex node = 0; node < side.dag.size(); ++node) {
        side.token[node] =
            mixed(mixed(side.token[node], side.dag.parents(node).size()), side.dag.children(node).size());
      }
      orders.at(i) = canonical_order(side);
      std::ranges::transform(orders.at(i), std::back_inserter(lists.at(i)),
                             [&](NodeIndex node) { return side.token[node]; });
    }
    for (const auto& [x, y] : align(lists[0], lists[1])) {
      link(orders[0][x], orders[1][y]);
    }
  }

  [[nodiscard]] bool fits(NodeIndex node, NodeIndex other) const {
    return std::ranges::all_of(std::array{true, false}, [&](bool up) {
      Order mapped;
      std::ranges::transform(a_.next_to(node, up), std::back_inserter(mapped),
                             [&](NodeIndex near) { return a_.partner[near]; });
      Order theirs(b_.next_to(other, up).begin(), b_.next_to(other, up).end());
      std::ranges::sort(mapped);
      std::ranges::sort(theirs);
      return mapped == theirs;
    });
  }

  bool link(NodeIndex node, NodeIndex other) {
    const bool free = a_.partner[node] == kUnmatched && b_.partner[other] == kUnmatched;
    if (free) {
      a_.partner[node] = other;
      b_.partner[other] = node;
    }
    return free;
  }

  // A matched pair votes for pairs among its neighbours.
  void vote(NodeIndex node) {
    constexpr std::size_t kMostRivals = 16;  // in a wide fan of one kernel, the rest are no better
    for (const bool up : {true, false}) {
      std::map<std::uint64_t, std::array<Order, 2>> by_kernel;
      for (const Side* side : {&a_, &b_}) {
        for (const NodeIndex near : side->next_to(side == &a_ ? node : a_.partner[node], up)) {
          if (side->partner[near] == kUnmatched) {
            by_kernel[side->kernel[near]].at(side == &a_ ? 0 : 1).push_back(near);
          }
        }
      }
      for (const auto& [kernel, lists] : by_kernel) {
        for (std::size_t i = 0; i < lists[0].size(); ++i) {
          for (std::size_t j = i - std::min(i, kMostRivals); j < std::min(lists[1].size(), i + kMostRivals);
               ++j) {
            nominate(lists[0][i], lists[1][j]);
          }
        }
      }
    }
  }

  void nominate(NodeIndex node, NodeIndex other) {
    const Work& x = a_.graph.nodes[node].work;
    const Work& y = b_.graph.nodes[other].work;
    const auto point = [](bool holds) { return holds ? 1U : 0U; };
    const unsigned likeness = point(shape_hash(x) == shape_hash(y)) + point(x.label == y.label) +
                              point(a_.token[node] == b_.token[other]);
    candidates_.emplace(2 * ++votes_[{node, other}] + likeness, NodePair(node, other));
  }

  void grow() {
    while (!candidates_.empty()) {
      const auto [node, other] = candidates_.top().second;
      candidates_.pop();
      if (link(node, other)) {
        vote(node);
      }
    }
  }

  void grow_from_all() {
    votes_.clear();
    for (NodeIndex node = 0; node < a_.dag.size(); ++node) {
      if (a_.partner[node] != kUnmatched) {
        vote(node);
      }
    }
    grow();
  }

  void link_and_grow(NodeIndex node, NodeIndex other) {
    if (link(node, other)) {
      vote(node);
      grow();
    }
  }

  void pair_leftovers(Hashes Side::* key, bool only_unique) {
    std::map<std::uint64_t, std::array<Order, 2>> groups;
    for (const Side* side : {&a_, &b_}) {
      for (NodeIndex node = 0; node < side->dag.size(); ++node) {
        if (only_unique || side->partner[node] == kUnmatched) {
          groups[(side->*key)[node]].at(side == &a_ ? 0 : 1).push_back(node);
        }
      }
    }
    for (const auto& [hash, lists] : groups) {
      const bool usable = !only_unique || (lists[0].size() == 1 && lists[1].size() == 1);
      for (std::size_t i = 0; usable && i < std::min(lists[0].size(), lists[1].size()); ++i) {
        link_and_grow(lists[0][i], lists[1][i]);
      }
    }
  }

  Side a_;
  Side b_;
  std::map<NodePair, unsigned> votes_;
  std::priority_queue<std::pair<unsigned, NodePair>> candidates_;
};

}  // namespace

Hashes kernel_identities(const Graph& graph) {
  std::unordered_map<std::string_view, std::uint64_t> known;
  Hashes identities;
  identities.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    const auto [entry, is_new] = known.try_emplace(node.work.name);
    if (is_new) {
      // Demangling drops the hash that a build gives an unnamed namespace. Demanglers differ in their blanks.
      std::string name = demangled(node.work.name);
      std::erase(name, ' ');
      entry->second = std::hash<std::string>()(name);
    }
    identities.push_back(mixed(entry->second, static_cast<std::uint64_t>(node.work.kind)));
  }
  return identities;
}

Matching match_nodes(const Graph& a, const Graph& b) { return Matcher(a, b).run(); }

}  // namespace inlane
