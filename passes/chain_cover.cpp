#include "passes/chain_cover.hpp"

#include <algorithm>
#include <utility>

namespace inlane {

// A cover matches nodes to their successors, so each augmenting path saves a chain. Boost's matching would
// need the transitive closure, and could not start from the streams, whose chains are worth keeping.
class ChainCover::Search {
 public:
  Search(ChainCover& cover, const Dag& dag, const Shortcuts* shortcuts)
      : cover_(cover), dag_(dag), shortcuts_(shortcuts), suitor_(dag.size(), kNone), passed_(dag.size()) {}

  [[nodiscard]] bool exhausted() const { return steps_ > kStepsPerNode * dag_.size(); }

  // Breadth first, so that few chains change. What a failed search has seen cannot help a later one either.
  void extend(NodeIndex tail) {
    queue_.assign(1, {tail, tail});
    offered_.clear();
    NodeIndex head = kNone;
    for (std::size_t i = 0; i < queue_.size() && head == kNone; ++i, ++steps_) {
      head = visit(queue_[i]);
    }
    if (head == kNone) {
      return;
    }
    for (NodeIndex node = head; node != kNone;) {
      cover_.previous_[node] = suitor_[node];
      node = std::exchange(cover_.next_[suitor_[node]], node);
    }
    --cover_.size_;
    for (const NodeIndex node : offered_) {
      suitor_[node] = kNone;
    }
    for (const Step& step : queue_) {
      passed_[step.at] = passed_[step.at] && step.at == step.from;
    }
  }

 private:
  static constexpr std::size_t kStepsPerNode = 256;

  struct Step {
    NodeIndex from;  // the node that looks for a successor
    NodeIndex at;    // itself, or a descendant whose children it looks at
  };

  // Returns the head of a chain if it finds one.
  NodeIndex visit(Step step) {
    if (step.at == step.from) {
      for (const NodeIndex child : dag_.children(step.at)) {
        if (offer(step.from, child)) {
          return child;
        }
      }
    }
    for (const NodeIndex child :
         shortcuts_ == nullptr ? std::span<const NodeIndex>() : shortcuts_->paths.children(step.at)) {
      if (!shortcuts_->closed[child] && offer(step.from, child)) {
        return child;
      }
      if (!passed_[child]) {
        passed_[child] = true;
        queue_.push_back({step.from, child});
      }
    }
    return kNone;
  }

  bool offer(NodeIndex from, NodeIndex node) {
    if (suitor_[node] != kNone) {
      return false;
    }
    suitor_[node] = from;
    offered_.push_back(node);
    const NodeIndex rival = cover_.previous_[node];
    if (rival != kNone) {
      queue_.push_back({rival, rival});
    }
    return rival == kNone;
  }

  ChainCover& cover_;
  const Dag& dag_;
  const Shortcuts* shortcuts_;
  Order suitor_;
  std::vector<bool> passed_;
  std::vector<Step> queue_;
  Order offered_;
  std::size_t steps_ = 0;
};

ChainCover::ChainCover(const Dag& dag, std::span<const std::uint32_t> group)
    : next_(dag.size(), kNone), previous_(dag.size(), kNone), size_(dag.size()) {
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    for (const NodeIndex child : dag.children(node)) {
      if (group[child] == group[node] && previous_[child] == kNone) {
        next_[node] = child;
        previous_[child] = node;
        --size_;
        break;
      }
    }
  }
}

bool ChainCover::minimize(const Dag& dag, const Shortcuts* shortcuts) {
  Search search(*this, dag, shortcuts);
  // Late tails first: each then finds the head right after it still free.
  for (NodeIndex node = dag.size(); node-- > 0 && !search.exhausted();) {
    if (next_[node] == kNone) {
      search.extend(node);
    }
  }
  return !search.exhausted();
}

}  // namespace inlane
