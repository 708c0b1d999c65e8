#include "passes/layout_search.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "passes/chain_cover.hpp"
#include "passes/demand_order.hpp"
#include "passes/handover_order.hpp"
#include "passes/implied_edges.hpp"
#include "passes/layout_judge.hpp"
#include "passes/order_rules.hpp"
#include "passes/urgency.hpp"

namespace inlane {
namespace {

// Each attempt takes time in proportion to the graph, and losses in a large one are too many to cure by luck.
constexpr std::size_t kMostAttempts = 16;
constexpr std::size_t kNodesPerRound = 1000;
// Knowing which edges are implied takes memory for every chain at every join.
constexpr std::size_t kMostChainsToRewire = 64;

// Nodes at one depth are unordered, so no order can have fewer lanes than the fullest depth has nodes.
std::size_t lower_bound_on_lanes(const FlatGraph& graph) {
  const Dag& dag = graph.dag;
  std::vector<std::uint32_t> depth(dag.size(), 0);
  std::vector<std::uint32_t> at_depth(dag.size(), 0);
  std::uint32_t most = 0;
  for (const NodeIndex node : topological_order(dag)) {
    for (const NodeIndex parent : dag.parents(node)) {
      depth[node] = std::max(depth[node], depth[parent] + 1);
    }
    if (graph.kinds[node] != NodeKind::kEmpty) {
      most = std::max(most, ++at_depth[depth[node]]);
    }
  }
  return most;
}

void wish_in_order(const Order& nodes, std::vector<Dag::Arc>& wishes) {
  for (std::size_t i = 1; i < nodes.size(); ++i) {
    wishes.emplace_back(nodes[i - 1], nodes[i]);
  }
}

class LayoutSearch {
 public:
  explicit LayoutSearch(const Skeleton& graph)
      : graph_(graph),
        dag_(graph.dag()),
        judge_(graph),
        rules_(graph),
        floor_(lower_bound_on_lanes(judge_.flat())) {
    // Only fewer lanes beat this, and in a large graph only a share of them, which bounds the rounds.
    constexpr std::size_t kLeastShare = 32;
    score_.lanes = judge_.present_lanes() - judge_.present_lanes() / kLeastShare;
    wish_in_order(judge_.touchy_roots(), wishes_);
    wish_in_order(rules_.turns(), wishes_);
  }

  std::optional<Layout> run(Edges edges) {
    if (is_over()) {
      return std::nullopt;
    }
    if (std::optional<Chains> captured = captured_chains(graph_)) {
      try_demand_order(*std::move(captured));
    } else if (try_demand_order(first_parent_chains(dag_)); !is_over()) {
      const Chains first = streams_;
      if (!try_demand_order(latest_parent_chains(dag_))) {
        streams_ = first;
      }
    }
    if (!is_over()) {
      try_covers(edges);
    }
    if (best_) {
      best_->unbeatable = score_.lanes <= floor_;
    }
    return std::move(best_);
  }

 private:
  [[nodiscard]] bool is_over() const { return score_.lanes <= floor_ && score_.main_hops == 0; }

  [[nodiscard]] std::vector<bool> main_chain() const {
    std::vector<bool> on_main(dag_.size());
    for (NodeIndex node = 0; node < dag_.size(); ++node) {
      on_main[node] = streams_.of[node] == Chains::kMain;
    }
    return on_main;
  }

  // The nodes in `stays` come first, and are not created again.
  void consider(const Order& wanted, std::vector<bool> stays, const Dag* edges = nullptr) {
    Order order = rules_.nearest(wanted, std::move(stays));
    if (const auto score = judge_.score(order, edges, streams_); score && *score < score_) {
      score_ = *score;
      best_ = {std::move(order), edges == nullptr ? std::nullopt : std::optional(*edges)};
    }
  }

  // Takes these for the streams, and returns whether that gained. Leaving the main chain alone touches far
  // fewer nodes.
  bool try_demand_order(Chains streams) {
    const LayoutScore before = score_;
    streams_ = std::move(streams);
    consider(demand_order(dag_, streams_), main_chain());
    return score_ < before;
  }

  void try_covers(Edges edges) {
    ImpliedEdges implied(graph_);
    const Shortcuts shortcuts = implied.shortcuts();
    ChainCover along_edges(dag_, streams_.of);
    along_edges.minimize(dag_);
    ChainCover cover = along_edges;
    if (cover.minimize(dag_, &shortcuts)) {
      // The driver drops empty nodes, and with them perhaps a chain each.
      const auto empty = static_cast<std::size_t>(std::ranges::count(judge_.flat().kinds, NodeKind::kEmpty));
      floor_ = std::max(floor_, cover.size() - std::min(cover.size(), empty));
    }
    const std::size_t attempts = std::clamp<std::size_t>(kNodesPerRound / dag_.size(), 1, kMostAttempts);
    if (edges == Edges::kKept || cover.size() > kMostChainsToRewire) {
      try_cover(along_edges, nullptr, attempts);
      return;
    }
    try_cover(cover, &implied, attempts);
    // An order alone may do as well, though hardly in a large graph that rewiring leaves above its width.
    if (score_.rewired && (score_.lanes <= floor_ || attempts > 1)) {
      try_cover(along_edges, nullptr, 1);
    }
  }

  // A layout that is as good as can be may still be beaten by one that keeps the edges.
  [[nodiscard]] bool could_gain(bool rewiring) const { return !is_over() || (score_.rewired && !rewiring); }

  // The first attempt is for the given cover, which stays close to the streams. The others cover the longest
  // paths first, and from the third on draw durations at random.
  void try_cover(ChainCover cover, ImpliedEdges* implied, std::size_t attempts) {
    const std::optional<Shortcuts> shortcuts =
        implied == nullptr ? std::nullopt : std::optional(implied->shortcuts());
    // Every run must give the same rewrite.
    std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed, cert-msc32-c, cert-msc51-cpp)
    for (std::size_t attempt = 0; attempt < attempts && could_gain(implied != nullptr); ++attempt) {
      const Order urgent = urgent_first(dag_, attempt > 1 ? &random : nullptr);
      if (attempt > 0) {
        cover = ChainCover(dag_, chains_in_turn(dag_, urgent));
        cover.minimize(dag_, shortcuts ? &*shortcuts : nullptr);
      }
      const std::optional<Dag> rewired =
          implied == nullptr ? std::nullopt : std::optional(implied->along(cover));
      try_orders(cover, rewired ? &*rewired : nullptr, urgent, attempt);
    }
  }

  // No sibling delays a chain that is created before all else, but that can cost lanes. So only a layered
  // graph's main chain gets that chance, and the longest path once.
  void try_orders(const ChainCover& cover, const Dag* edges, const Order& urgent, std::size_t attempt) {
    const Order order = handover_order(edges == nullptr ? dag_ : *edges, cover, urgent, wishes_);
    if (attempt == 0 && is_layered(dag_, streams_)) {
      consider(order, main_chain(), edges);
    }
    if (could_gain(edges != nullptr)) {
      consider(order, attempt == 1 ? longest_path(dag_, urgent) : std::vector<bool>(dag_.size()), edges);
    }
  }

  const Skeleton& graph_;
  const Dag& dag_;
  LayoutJudge judge_;
  OrderRules rules_;
  std::vector<Dag::Arc> wishes_;
  Chains streams_;
  std::size_t floor_;
  LayoutScore score_;
  std::optional<Layout> best_;
};

}  // namespace

std::optional<Layout> better_layout(const Skeleton& graph, Edges edges) {
  return LayoutSearch(graph).run(edges);
}

}  // namespace inlane
