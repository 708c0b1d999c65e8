#include "passes/layout_search.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <tuple>
#include <utility>

#include "passes/chain_cover.hpp"
#include "passes/demand_order.hpp"
#include "passes/handover_order.hpp"
#include "passes/implied_edges.hpp"
#include "passes/lane_model.hpp"
#include "passes/order_rules.hpp"

namespace inlane {
namespace {

// Each attempt takes time in proportion to the graph, and losses in a large one are too many to cure by luck.
constexpr std::size_t kMostAttempts = 8;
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

// Unlike std::shuffle, this gives the same result with every standard library.
void shuffle(Order& order, std::minstd_rand& random) {
  for (std::size_t size = order.size(); size > 1; --size) {
    std::swap(order[size - 1], order[random() % size]);
  }
}

class LayoutSearch {
 public:
  explicit LayoutSearch(const Graph& graph)
      : graph_(graph),
        dag_(graph),
        flat_(flatten(graph, dag_)),
        rules_(graph, dag_),
        floor_(lower_bound_on_lanes(flat_)) {
    Order order(dag_.size());
    std::iota(order.begin(), order.end(), 0);
    // Only fewer lanes beat this, and in a large graph only a share of them, which bounds the rounds.
    constexpr std::size_t kLeastShare = 32;
    const std::size_t lanes = predict_lanes(flat_, order).count;
    score_.lanes = lanes - lanes / kLeastShare;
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
  struct Score {
    std::size_t lanes = 0;
    std::size_t main_hops = 0;  // how often the main chain changes lanes
    bool rewired = false;       // which makes updates dearer
    auto operator<=>(const Score&) const = default;
  };

  [[nodiscard]] bool is_over() const { return score_.lanes <= floor_ && score_.main_hops == 0; }

  // Returns each node's lane. If `main` is given, its main chain is not created again.
  std::vector<std::uint32_t> consider(const Order& wanted, const Chains* main, const Dag* edges = nullptr) {
    std::vector<bool> stays(dag_.size());
    for (NodeIndex node = 0; main != nullptr && node < dag_.size(); ++node) {
      stays[node] = main->of[node] == Chains::kMain;
    }
    Order order = rules_.nearest(wanted, std::move(stays));
    const Lanes lanes =
        edges == nullptr ? predict_lanes(flat_, order) : predict_lanes(flatten(graph_, *edges), order);
    std::vector<std::uint32_t> lane_of(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) {
      lane_of[order[i]] = lanes.of[i];
    }
    if (const Score score{lanes.count, count_main_hops(lane_of), edges != nullptr}; score < score_) {
      score_ = score;
      best_ = {std::move(order), edges == nullptr ? std::nullopt : std::optional(*edges)};
    }
    return lane_of;
  }

  [[nodiscard]] std::size_t count_main_hops(const std::vector<std::uint32_t>& lane_of) const {
    std::size_t hops = 0;
    std::optional<std::uint32_t> lane;
    for (NodeIndex node = 0; node < dag_.size(); ++node) {
      if (streams_.of[node] == Chains::kMain && flat_.kinds[flat_.first[node]] != NodeKind::kEmpty) {
        hops += std::exchange(lane, lane_of[node]).value_or(lane_of[node]) == lane_of[node] ? 0U : 1U;
      }
    }
    return hops;
  }

  // Takes these for the streams, and returns whether that gained. Leaving the main chain alone touches far
  // fewer nodes.
  bool try_demand_order(Chains streams) {
    const Score before = score_;
    streams_ = std::move(streams);
    consider(demand_order(dag_, streams_), &streams_);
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
      const auto empty = static_cast<std::size_t>(std::ranges::count(flat_.kinds, NodeKind::kEmpty));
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

  // Each attempt starts from the lanes that the last one got, and all but two break ties at random.
  void try_cover(ChainCover cover, ImpliedEdges* implied, std::size_t attempts) {
    const std::optional<Shortcuts> shortcuts =
        implied == nullptr ? std::nullopt : std::optional(implied->shortcuts());
    std::minstd_rand random;  // NOLINT(cert-msc32-c, cert-msc51-cpp): every run must give the same rewrite
    for (std::size_t attempt = 0;
         attempt < attempts && (!is_over() || (score_.rewired && implied == nullptr)); ++attempt) {
      const std::optional<Dag> rewired =
          implied == nullptr ? std::nullopt : std::optional(implied->along(cover));
      const Dag& edges = rewired ? *rewired : dag_;
      Order preferred = demand_order(edges, cover.chains());
      if (attempt > 1) {
        shuffle(preferred, random);
      }
      const auto lanes = consider(handover_order(edges, cover, preferred, rules_.turns()), nullptr,
                                  rewired ? &edges : nullptr);
      if (attempt + 1 < attempts) {
        cover = ChainCover(edges, lanes);
        cover.minimize(dag_, shortcuts ? &*shortcuts : nullptr);
      }
    }
  }

  const Graph& graph_;
  Dag dag_;
  FlatGraph flat_;
  OrderRules rules_;
  Chains streams_;
  std::size_t floor_;
  Score score_;
  std::optional<Layout> best_;
};

}  // namespace

std::optional<Layout> better_layout(const Graph& graph, Edges edges) {
  return LayoutSearch(graph).run(edges);
}

}  // namespace inlane
