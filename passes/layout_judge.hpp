// Scores other layouts of a graph by the lane model, and refuses those that would slow its replay.
#pragma once

#include <chrono>
#include <optional>

#include "passes/demand_order.hpp"

namespace inlane {

// Lower is better.
struct LayoutScore {
  std::size_t lanes = 0;
  std::size_t main_hops = 0;  // how often the main chain changes lanes
  bool rewired = false;       // which makes updates dearer
  std::chrono::nanoseconds replay{};
  auto operator<=>(const LayoutScore&) const = default;
};

// As in most models, side work only waits for other side work where it forks from the main chain.
bool is_layered(const Dag& dag, const Chains& streams);

class LayoutJudge {
 public:
  explicit LayoutJudge(const Skeleton& graph);

  [[nodiscard]] std::size_t present_lanes() const { return present_lanes_; }
  [[nodiscard]] const FlatGraph& flat() const { return flat_; }

  // The roots, if they are so many that another order would shift their starts in ways that are not modelled.
  [[nodiscard]] const Order& touchy_roots() const { return touchy_roots_; }

  // Empty unless it has fewer lanes, and would take no longer than those that it saves are worth.
  // `edges` is null if they stay as they are.
  [[nodiscard]] std::optional<LayoutScore> score(std::span<const NodeIndex> order, const Dag* edges,
                                                 const Chains& streams) const;

 private:
  [[nodiscard]] std::size_t count_main_hops(std::span<const NodeIndex> position,
                                            std::span<const std::uint32_t> lanes,
                                            const Chains& streams) const;

  const Skeleton& graph_;
  const Dag& dag_;
  FlatGraph flat_;
  Order touchy_roots_;
  std::size_t present_lanes_ = 0;
  std::chrono::nanoseconds present_replay_{};
};

}  // namespace inlane
