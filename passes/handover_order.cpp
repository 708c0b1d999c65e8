#include "passes/handover_order.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <queue>
#include <utility>

#include "passes/driver_view.hpp"

namespace inlane {
namespace {

constexpr NodeIndex kNoNode = ChainCover::kNone;

// Lists the nodes in a topological order. Of those that are ready, it takes one that breaks no wish.
class Scheduler {
 public:
  Scheduler(const Dag& dag, const ChainCover& cover, std::span<const NodeIndex> preferred)
      : dag_(dag), cover_(cover), preferred_(preferred), rank_(positions_in(preferred)), nodes_(dag.size()) {
    for (NodeIndex node = 0; node < dag.size(); ++node) {
      nodes_[node].parents = static_cast<std::uint32_t>(dag.parents(node).size());
      nodes_[node].exposed = static_cast<std::uint32_t>(std::ranges::count_if(
          dag.children(node), [&](NodeIndex child) { return is_exposed(node, child); }));
      offer(node);
    }
  }

  Order run(std::span<const NodeIndex> turns) {
    for (std::size_t i = 1; i < turns.size(); ++i) {
      wish(turns[i - 1], turns[i]);
    }
    Order order;
    order.reserve(dag_.size());
    while (!ready_.empty()) {
      const auto [cost, rank] = ready_.top();
      const NodeIndex node = preferred_[rank];
      ready_.pop();
      if (!nodes_[node].done && cost == cost_of(node)) {
        order.push_back(node);
        visit(node);
      }
    }
    return order;
  }

 private:
  struct State {
    std::uint32_t parents = 0;                               // that are still to come
    std::uint32_t exposed = 0;                               // children
    std::uint32_t wishes = 0;                                // other nodes that should come first
    boost::container::small_vector<NodeIndex, 2> followers;  // whose wish this node is
    bool done = false;
  };

  // The child is to get its lane from another node, which has yet to come.
  [[nodiscard]] bool is_exposed(NodeIndex node, NodeIndex child) const {
    const NodeIndex giver = cover_.previous(child);
    return giver != node && giver != kNoNode && !nodes_[giver].done;
  }

  [[nodiscard]] bool is_wide(NodeIndex node) const {
    return dag_.children(node).size() > kMostDirectChildren;
  }

  // One exposed child can still be spared, the more easily the fewer siblings it has.
  [[nodiscard]] std::size_t cost_of(NodeIndex node) const {
    constexpr std::size_t kLane = 16;
    const State& state = nodes_[node];
    return kLane * state.wishes + (state.exposed == 0 || is_wide(node)
                                       ? 0
                                       : kLane * (state.exposed - 1) + dag_.children(node).size());
  }

  void offer(NodeIndex node) {
    if (nodes_[node].parents == 0 && !nodes_[node].done) {
      ready_.emplace(cost_of(node), rank_[node]);
    }
  }

  void wish(NodeIndex first, NodeIndex second) {
    nodes_[first].followers.push_back(second);
    ++nodes_[second].wishes;
    offer(second);
  }

  // No helper serves the last child if the one before it takes the lane.
  // A wide node has a single helper, which serves its last free child.
  void protect_heir(NodeIndex node, NodeIndex heir) {
    for (const NodeIndex child : dag_.children(node)) {
      if (is_exposed(node, child) && !is_wide(node)) {
        wish(heir, child);
      } else if (child != heir) {
        wish(child, heir);
      }
    }
  }

  void visit(NodeIndex node) {
    nodes_[node].done = true;
    if (const NodeIndex heir = cover_.next(node); heir != kNoNode) {
      if (nodes_[node].exposed == 1 || is_wide(node)) {
        protect_heir(node, heir);
      }
      for (const NodeIndex parent : dag_.parents(heir)) {
        nodes_[parent].exposed -= parent == node ? 0U : 1U;
        offer(parent);
      }
    }
    for (const NodeIndex follower : nodes_[node].followers) {
      --nodes_[follower].wishes;
      offer(follower);
    }
    for (const NodeIndex child : dag_.children(node)) {
      --nodes_[child].parents;
      offer(child);
    }
  }

  const Dag& dag_;
  const ChainCover& cover_;
  std::span<const NodeIndex> preferred_;
  Order rank_;
  std::vector<State> nodes_;
  using Entry = std::pair<std::size_t, NodeIndex>;  // cost and rank; stale once the cost has changed
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready_;
};

}  // namespace

Order handover_order(const Dag& dag, const ChainCover& cover, std::span<const NodeIndex> preferred,
                     std::span<const NodeIndex> turns) {
  return Scheduler(dag, cover, preferred).run(turns);
}

}  // namespace inlane
