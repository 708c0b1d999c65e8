#include "capture/pairing.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace inlane {
namespace {

constexpr NodeIndex kUnpaired = std::numeric_limits<NodeIndex>::max();

Order sinks_in(const Topology& topology) {
  std::vector<bool> has_child(topology.size());
  for (const std::vector<Edge>& parents : topology) {
    for (const Edge& edge : parents) {
      has_child[edge.from] = true;
    }
  }
  Order sinks;
  for (NodeIndex node = 0; node < topology.size(); ++node) {
    if (!has_child[node]) {
      sinks.push_back(node);
    }
  }
  return sinks;
}

struct Pairing {
  const Topology& known;
  const Topology& given;
  Order partner = Order(known.size(), kUnpaired);
  std::vector<bool> taken = std::vector<bool>(given.size());

  // Pairs the two and all their ancestors, or else nothing.
  bool try_from(NodeIndex known_sink, NodeIndex given_sink) {
    Order paired;
    const auto pair = [&](NodeIndex own, NodeIndex other) {
      if (partner[own] == kUnpaired && !taken[other]) {
        partner[own] = other;
        taken[other] = true;
        paired.push_back(own);
      }
      return partner[own] == other;
    };
    bool fits = pair(known_sink, given_sink);
    for (std::size_t i = 0; fits && i < paired.size(); ++i) {
      fits = std::ranges::equal(
          known[paired[i]], given[partner[paired[i]]],
          [&](const Edge& a, const Edge& b) { return a.data == b.data && pair(a.from, b.from); });
    }
    for (const NodeIndex node : fits ? Order() : paired) {
      taken[std::exchange(partner[node], kUnpaired)] = false;
    }
    return fits;
  }
};

}  // namespace

Topology topology_of(const Graph& graph) {
  Topology topology;
  topology.reserve(graph.nodes.size());
  std::ranges::transform(graph.nodes, std::back_inserter(topology), &Node::parents);
  return topology;
}

std::optional<Order> pair_nodes(const Topology& known, const Topology& given) {
  if (known.size() != given.size()) {
    return std::nullopt;
  }
  Pairing pairing{known, given};
  const Order candidates = sinks_in(given);
  for (const NodeIndex sink : sinks_in(known)) {
    if (std::ranges::none_of(candidates, [&](NodeIndex other) { return pairing.try_from(sink, other); })) {
      return std::nullopt;
    }
  }
  return std::move(pairing.partner);
}

}  // namespace inlane
