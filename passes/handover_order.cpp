#include "passes/handover_order.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "passes/driver_view.hpp"

namespace inlane {
namespace {

constexpr NodeIndex kNoNode = ChainCover::kNone;
constexpr std::uint32_t kNoWish = std::numeric_limits<std::uint32_t>::max();

class Scheduler {
 public:
  Scheduler(const Dag& dag, const ChainCover& cover) : dag_(dag), cover_(cover), nodes_(dag.size()) {
    order_.reserve(dag.size());
  }

  Order run(std::span<const NodeIndex> preferred, std::span<const Dag::Arc> wishes) {
    for (const auto& [first, second] : wishes) {
      wish(first, second);
    }
    for (const NodeIndex node : preferred) {
      if (!nodes_[node].listed) {
        list_with_its_needs(node);
      }
    }
    return std::move(order_);
  }

 private:
  // Each node can try to pull all the others ahead in vain, which must not take quadratic time.
  static constexpr std::size_t kPullsPerNode = 16;

  struct State {
    NodeIndex pulled_for = kNoNode;  // the node whose turn it was. Unless it got listed then, it cannot be.
    std::uint32_t parent = 0;        // the first that may not be listed
    std::uint32_t wish = kNoWish;    // likewise
    bool listed = false;
  };
  struct Wish {
    NodeIndex first = 0;
    std::uint32_t next = kNoWish;  // of the same node
  };
  // A node that is being listed, and the first of its children whose giver it has not tried to pull.
  struct Task {
    NodeIndex node = 0;
    std::uint32_t child = 0;
  };

  void wish(NodeIndex first, NodeIndex second) {
    if (!nodes_[first].listed) {
      wishes_.push_back({first, nodes_[second].wish});
      nodes_[second].wish = static_cast<std::uint32_t>(wishes_.size() - 1);
    }
  }

  // The child is to get its lane from another node, which has yet to come.
  [[nodiscard]] bool is_exposed(NodeIndex node, NodeIndex child) const {
    const NodeIndex giver = cover_.previous(child);
    return giver != node && giver != kNoNode && !nodes_[giver].listed;
  }

  [[nodiscard]] bool is_wide(NodeIndex node) const {
    return dag_.children(node).size() > kMostDirectChildren;
  }

  void list_with_its_needs(NodeIndex due) {
    const auto start = [&](NodeIndex node) {
      nodes_[node].pulled_for = due;
      tasks_.push_back({node});
    };
    const auto can_pull = [&](NodeIndex node) {
      return nodes_[node].pulled_for != due && pulls_ < kPullsPerNode * dag_.size();
    };
    for (start(due); !tasks_.empty();) {
      Task& task = tasks_.back();
      const bool is_due = task.node == due;
      if (const NodeIndex need = next_need(task); need == kNoNode) {
        finish(task.node, is_due);
        tasks_.pop_back();
      } else if (can_pull(need)) {
        ++pulls_;
        start(need);
      } else if (!do_without(task, is_due)) {
        tasks_.pop_back();
      }
    }
  }

  // The next node that should come first and has not: a parent, a wish, or the giver of an exposed child.
  NodeIndex next_need(Task& task) {
    State& state = nodes_[task.node];
    for (const auto parents = dag_.parents(task.node); state.parent < parents.size(); ++state.parent) {
      if (!nodes_[parents[state.parent]].listed) {
        return parents[state.parent];
      }
    }
    for (; state.wish != kNoWish; state.wish = wishes_[state.wish].next) {
      if (!nodes_[wishes_[state.wish].first].listed) {
        return wishes_[state.wish].first;
      }
    }
    const auto children = dag_.children(task.node);
    for (; task.child < children.size() && !is_wide(task.node); ++task.child) {
      if (is_exposed(task.node, children[task.child])) {
        return cover_.previous(children[task.child]);
      }
    }
    return kNoNode;
  }

  // Passes over the present need. False if the node had better wait for its own turn.
  bool do_without(Task& task, bool is_due) {
    State& state = nodes_[task.node];
    if (state.parent < dag_.parents(task.node).size() || (state.wish != kNoWish && !is_due)) {
      return false;
    }
    if (state.wish != kNoWish) {
      state.wish = wishes_[state.wish].next;
    } else {
      ++task.child;
    }
    return true;
  }

  // One exposed child can still be spared. With more, the node is only listed if it is due.
  void finish(NodeIndex node, bool is_due) {
    const auto exposed =
        std::ranges::count_if(dag_.children(node), [&](NodeIndex child) { return is_exposed(node, child); });
    if (exposed > 1 && !is_due && !is_wide(node)) {
      return;
    }
    nodes_[node].listed = true;
    order_.push_back(node);
    if (const NodeIndex heir = cover_.next(node); heir != kNoNode && (exposed == 1 || is_wide(node))) {
      protect_heir(node, heir);
    }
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

  const Dag& dag_;
  const ChainCover& cover_;
  std::vector<State> nodes_;
  std::vector<Wish> wishes_;
  std::vector<Task> tasks_;
  std::size_t pulls_ = 0;
  Order order_;
};

}  // namespace

Order handover_order(const Dag& dag, const ChainCover& cover, std::span<const NodeIndex> preferred,
                     std::span<const Dag::Arc> wishes) {
  return Scheduler(dag, cover).run(preferred, wishes);
}

}  // namespace inlane
