#include "capture/pairing.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace inlane {
namespace {

constexpr NodeIndex kUnpaired = std::numeric_limits<NodeIndex>::max();

struct Side {
  const Topology& parents;
  std::vector<std::uint32_t> children = std::vector<std::uint32_t>(parents.size());  // how many
  Order sinks{};

  explicit Side(const Topology& topology) : parents(topology) {
    for (const EdgeList& edges : parents) {
      for (const Edge& edge : edges) {
        ++children[edge.from];
      }
    }
    for (NodeIndex node = 0; node < parents.size(); ++node) {
      if (children[node] == 0) {
        sinks.push_back(node);
      }
    }
  }
};

class PairingSearch {
 public:
  PairingSearch(const Topology& known, const Topology& given)
      : known_(known), given_(given), partner_(known.size(), kUnpaired), taken_(given.size()) {}

  std::vector<Order> run(std::size_t most) {
    constexpr std::size_t kStepsPerNode = 1024;
    std::vector<Order> found;
    struct Choice {
      std::size_t next = 0;    // of the given sinks, to try for this known one
      std::size_t paired = 0;  // nodes before it
    };
    std::vector<Choice> choices(known_.sinks.size() == given_.sinks.size() ? 1 : 0);
    while (!choices.empty() && found.size() < most && ++steps_ < kStepsPerNode * (partner_.size() + 1)) {
      Choice& choice = choices.back();
      undo_to(choice.paired);
      if (choices.size() > known_.sinks.size()) {
        found.push_back(partner_);
        choices.pop_back();
      } else if (choice.next == given_.sinks.size()) {
        choices.pop_back();
      } else if (pair_ancestors(known_.sinks[choices.size() - 1], given_.sinks[choice.next++])) {
        choices.push_back({0, paired_.size()});
      }
    }
    return found;
  }

 private:
  bool pair(NodeIndex own, NodeIndex other) {
    if (partner_[own] == kUnpaired && !taken_[other] && known_.children[own] == given_.children[other]) {
      partner_[own] = other;
      taken_[other] = true;
      paired_.push_back(own);
    }
    return partner_[own] == other;
  }

  bool pair_ancestors(NodeIndex own, NodeIndex other) {
    std::size_t next = paired_.size();
    bool fits = pair(own, other);
    for (; fits && next < paired_.size(); ++next, ++steps_) {
      const NodeIndex node = paired_[next];
      fits = std::ranges::equal(
          known_.parents[node], given_.parents[partner_[node]],
          [&](const Edge& a, const Edge& b) { return a.data == b.data && pair(a.from, b.from); });
    }
    return fits;
  }

  void undo_to(std::size_t size) {
    for (; paired_.size() > size; paired_.pop_back()) {
      taken_[std::exchange(partner_[paired_.back()], kUnpaired)] = false;
    }
  }

  Side known_;
  Side given_;
  Order partner_;
  std::vector<bool> taken_;
  Order paired_;
  std::size_t steps_ = 0;
};

}  // namespace

Topology topology_of(const Graph& graph) {
  Topology topology;
  topology.reserve(graph.nodes.size());
  std::ranges::transform(graph.nodes, std::back_inserter(topology), &Node::parents);
  return topology;
}

std::vector<Order> pairings(const Topology& known, const Topology& given, std::size_t most) {
  return known.size() == given.size() ? PairingSearch(known, given).run(most) : std::vector<Order>();
}

}  // namespace inlane
