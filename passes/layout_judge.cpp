#include "passes/layout_judge.hpp"

#include <algorithm>
#include <utility>

#include "passes/lane_model.hpp"
#include "passes/replay_model.hpp"

namespace inlane {
namespace {

using std::chrono::nanoseconds;

constexpr std::size_t kFewestTouchyRoots = 3;
constexpr nanoseconds kShuffledRoots{1500};  // as much as their starts lie apart

// With touchy roots, the model can be off by this much. That is only measurable in a short graph.
nanoseconds doubt_in(nanoseconds replay) {
  constexpr nanoseconds kError{600};
  constexpr std::int64_t kUnmeasurable = 50;  // one part in this many
  return std::max(kError - replay / kUnmeasurable, nanoseconds());
}

// A few lanes are worth next to no time: 0.25% for 10. Many are worth more than the model, which does not
// know the kernels, could speak against them: 4% for 40.
nanoseconds worth_of(std::size_t lanes, nanoseconds replay) {
  constexpr std::int64_t kWorthAReplay = 200;
  const auto counted = std::min(static_cast<std::int64_t>(lanes), kWorthAReplay);
  return replay * counted * counted / (kWorthAReplay * kWorthAReplay);
}

// In a layered graph, side work may give way to the main chain at each fork, as it does when moved by hand.
// That only looks slower where the side has more nodes, but the main chain's are the long ones as a rule.
// Each such fork but one saves a lane.
nanoseconds cost_of_giving_way(std::size_t lanes, const Dag& dag, const Chains& streams) {
  if (!is_layered(dag, streams)) {
    return {};
  }
  nanoseconds each = kSiblingDelay;
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    if (streams.of[node] == Chains::kMain && dag.children(node).size() > 2) {
      each = kSiblingDelay + kLadderStep;
    }
  }
  return each * static_cast<std::int64_t>(lanes + 1);
}

}  // namespace

bool is_layered(const Dag& dag, const Chains& streams) {
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    const std::uint32_t own = streams.of[node];
    const auto stream_of = [&](NodeIndex parent) { return streams.of[parent]; };
    const auto parents = dag.parents(node);
    if (own != Chains::kMain && std::ranges::count(parents, Chains::kMain, stream_of) == 0 &&
        std::ranges::count(parents, own, stream_of) < std::ssize(parents)) {
      return false;
    }
  }
  return true;
}

LayoutJudge::LayoutJudge(const Skeleton& graph) : graph_(graph), dag_(graph.dag()), flat_(graph.flat()) {
  const Order order = present_order(dag_.size());
  const DriverView view = driver_view(flat_, order);
  present_lanes_ = predict_lanes(flat_, order, view).count;
  present_replay_ = predict_replay(view);
  std::ranges::copy_if(order, std::back_inserter(touchy_roots_),
                       [&](NodeIndex node) { return dag_.parents(node).empty(); });
  if (touchy_roots_.size() < kFewestTouchyRoots) {
    touchy_roots_.clear();
  }
}

std::optional<LayoutScore> LayoutJudge::score(std::span<const NodeIndex> order, const Dag* edges,
                                              const Chains& streams) const {
  const DriverView view =
      edges == nullptr ? driver_view(flat_, order) : driver_view(graph_.flat(*edges), order);
  const Lanes lanes = predict_lanes(flat_, order, view);
  if (lanes.count >= present_lanes_) {
    return std::nullopt;
  }
  const Order position = positions_in(order);
  const bool keeps_roots =
      std::ranges::is_sorted(touchy_roots_, {}, [&](NodeIndex root) { return position[root]; });
  const nanoseconds replay = predict_replay(view) + (keeps_roots ? nanoseconds() : kShuffledRoots);
  const std::size_t saved = present_lanes_ - lanes.count;
  const std::size_t hops = count_main_hops(position, lanes.of, streams);
  const nanoseconds doubt = touchy_roots_.empty() ? nanoseconds() : doubt_in(present_replay_);
  if (const nanoseconds loss = replay + doubt - present_replay_;
      loss > worth_of(saved, present_replay_) &&
      (hops > 0 || loss > cost_of_giving_way(saved, dag_, streams))) {
    return std::nullopt;
  }
  return LayoutScore{lanes.count, hops, edges != nullptr, replay};
}

// A node's lane is `lanes[position[node]]`.
std::size_t LayoutJudge::count_main_hops(std::span<const NodeIndex> position,
                                         std::span<const std::uint32_t> lanes, const Chains& streams) const {
  std::size_t hops = 0;
  std::optional<std::uint32_t> last;
  for (NodeIndex node = 0; node < dag_.size(); ++node) {
    if (streams.of[node] == Chains::kMain && flat_.kinds[flat_.first[node]] != NodeKind::kEmpty) {
      const std::uint32_t lane = lanes[position[node]];
      hops += std::exchange(last, lane).value_or(lane) == lane ? 0U : 1U;
    }
  }
  return hops;
}

}  // namespace inlane
