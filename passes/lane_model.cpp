#include "passes/lane_model.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "capture/error.hpp"

namespace inlane {
namespace {

using Lane = std::uint32_t;
constexpr Lane kNoLane = std::numeric_limits<Lane>::max();

// A node with more children than this, not counting merges, opens no lanes for them.
constexpr std::size_t kMostDirectChildren = 6;

// Creation order, except that a node whose parents came later follows them as soon as it can.
Order visiting_order(const Dag& dag) {
  std::vector<std::size_t> waiting(dag.size());
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    waiting[node] = dag.parents(node).size();
  }
  Order order;
  order.reserve(dag.size());
  std::size_t done = 0;
  for (NodeIndex scan = 0; scan < dag.size(); ++scan) {
    if (waiting[scan] == 0) {
      order.push_back(scan);
    }
    for (; done < order.size(); ++done) {
      for (const NodeIndex child : dag.children(order[done])) {
        if (--waiting[child] == 0 && child < scan) {
          order.push_back(child);
        }
      }
    }
  }
  if (order.size() != dag.size()) {
    throw InputError("the graph has a cycle");
  }
  return order;
}

class Scheduler {
 public:
  explicit Scheduler(const Dag& dag) : dag_(dag), nodes_(dag.size()) {}

  Lanes run() {
    const Order order = visiting_order(dag_);
    classify(order);
    for (const NodeIndex node : order) {
      if (nodes_[node].lane == kNoLane) {
        nodes_[node].lane = nodes_[node].waist && opened_ > 0 ? 0 : opened_++;
      }
      serve_children(node);
    }
    // Lanes that were opened but never taken show in no trace, so they are not counted.
    std::vector<Lane> number(opened_, kNoLane);
    Lanes lanes;
    lanes.of.reserve(nodes_.size());
    for (const State& node : nodes_) {
      if (number[node.lane] == kNoLane) {
        number[node.lane] = static_cast<Lane>(lanes.count++);
      }
      lanes.of.push_back(number[node.lane]);
    }
    return lanes;
  }

 private:
  struct State {
    Lane lane = kNoLane;
    NodeIndex root = 0;  // the last-created root that reaches it
    bool merge = false;  // its parents differ in `root`
    bool waist = false;  // it lies on every path from a root to a sink
  };

  void classify(const Order& order) {
    // With one edge into each root and one out of each sink, a waist is where no other edge is under way.
    std::size_t under_way = 0;
    for (const NodeIndex node : order) {
      under_way += dag_.parents(node).empty() ? 1U : 0U;
    }
    for (const NodeIndex node : order) {
      const auto parents = dag_.parents(node);
      State& state = nodes_[node];
      under_way -= std::max<std::size_t>(parents.size(), 1);
      state.waist = under_way == 0;
      under_way += std::max<std::size_t>(dag_.children(node).size(), 1);
      state.root = parents.empty() ? node : nodes_[parents.front()].root;
      for (const NodeIndex parent : parents) {
        state.merge = state.merge || nodes_[parent].root != state.root;
        state.root = std::max(state.root, nodes_[parent].root);
      }
    }
  }

  // The last of `targets` that has no lane gets this one, unless it is a waist at the very end of the list.
  void hand_on(Lane lane, std::span<const NodeIndex> targets) {
    for (std::size_t i = targets.size(); i-- > 0;) {
      if (State& target = nodes_[targets[i]]; target.lane == kNoLane) {
        if (!target.waist || i + 1 != targets.size()) {
          target.lane = lane;
        }
        return;
      }
    }
  }

  void serve_children(NodeIndex node) {
    const auto children = dag_.children(node);
    Lane offer = nodes_[node].lane;
    direct_.assign(children.begin(), children.end());
    merges_.clear();
    for (std::size_t i = direct_.size(); i-- > 0;) {
      if (nodes_[direct_[i]].merge) {
        merges_.push_back(std::exchange(direct_[i], direct_.back()));
        direct_.pop_back();
      }
    }
    if (children.size() == 1 || direct_.empty() || direct_.size() > kMostDirectChildren) {
      hand_on(offer, children);
      return;
    }
    // All the merges together take one more place, the last.
    const std::size_t places = direct_.size() + (merges_.empty() ? 0 : 1);
    for (std::size_t i = 0; i < direct_.size() && offer != kNoLane; ++i) {
      State& child = nodes_[direct_[i]];
      const bool wastes_offer = child.waist && i + 1 < places;
      if (wastes_offer || child.lane == kNoLane) {
        child.lane = wastes_offer ? child.lane : offer;
        offer = i + 2 < places ? opened_++ : kNoLane;
      }
    }
    if (!merges_.empty()) {
      std::ranges::reverse(merges_);
      hand_on(offer == kNoLane ? opened_++ : offer, merges_);
    }
  }

  const Dag& dag_;
  std::vector<State> nodes_;
  Lane opened_ = 0;
  Order direct_;  // the two kinds of children of the node being served, kept to spare allocations
  Order merges_;
};

}  // namespace

Lanes predict_lanes(const Dag& dag) { return Scheduler(dag).run(); }

Lanes predict_lanes(const Graph& graph) {
  const FlatGraph flat = flatten(graph);
  const Lanes all = predict_lanes(flat.dag);
  Lanes own{all.count};
  own.of.reserve(flat.first.size());
  for (const NodeIndex node : flat.first) {
    own.of.push_back(all.of[node]);
  }
  return own;
}

}  // namespace inlane
