#include "capture/graph/update_pairing.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "capture/graph/dag.hpp"

namespace inlane {
namespace {

// SplitMix64's finaliser. Boost's hash_combine collides on inputs as regular as these.
std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {
  // NOLINTBEGIN(readability-magic-numbers)
  hash += value + 0x9e3779b97f4a7c15U;
  hash = (hash ^ hash >> 30U) * 0xbf58476d1ce4e5b9U;
  hash = (hash ^ hash >> 27U) * 0x94d049bb133111ebU;
  return hash ^ hash >> 31U;
  // NOLINTEND(readability-magic-numbers)
}

// Nodes can only be partners if they have one look: as many children, and parents that look alike in turn.
struct Looks {
  const Topology& parents;
  std::vector<std::uint64_t> of = std::vector<std::uint64_t>(parents.size());
  std::map<std::uint64_t, Order> nodes{};
  std::vector<Order> alike_sinks{};

  explicit Looks(const Topology& topology) : parents(topology) {
    std::vector<Dag::Arc> arcs;
    for (NodeIndex node = 0; node < parents.size(); ++node) {
      for (const Edge& edge : parents[node]) {
        arcs.emplace_back(edge.from, node);
      }
    }
    const Dag dag(parents.size(), arcs);
    for (const NodeIndex node : topological_order(dag)) {
      of[node] = mixed(0, dag.children(node).size());
      for (const auto& [from, data] : parents[node]) {
        of[node] = mixed(mixed(mixed(mixed(of[node], of[from]), data.from_port), data.to_port), data.type);
      }
      nodes[of[node]].push_back(node);
    }
    for (auto& [look, alike] : nodes) {
      if (alike.size() > 1 && dag.children(alike[0]).empty()) {
        std::ranges::sort(alike);
        alike_sinks.push_back(alike);
      }
    }
  }

  [[nodiscard]] bool pairs_in_at_most(std::size_t tries) const {
    std::size_t ways = 1;
    for (const Order& sinks : alike_sinks) {
      for (std::size_t factor = 2; factor <= sinks.size() && ways <= tries; ++factor) {
        ways *= factor;
      }
    }
    return ways <= tries;
  }
};

struct Pairing {
  const Looks& known;
  const Looks& given;
  Order partner = Order(known.of.size(), kUnpaired);
  std::vector<bool> taken = std::vector<bool>(given.of.size());

  // Their ancestors follow. False if that contradicts an earlier pair.
  bool pair(NodeIndex own, NodeIndex other) {
    for (std::vector<Dag::Arc> pending = {{own, other}}; !pending.empty();) {
      const auto [a, b] = pending.back();
      pending.pop_back();
      if (partner[a] == b) {
        continue;
      }
      if (partner[a] != kUnpaired || taken[b] || known.parents[a].size() != given.parents[b].size()) {
        return false;
      }
      partner[a] = b;
      taken[b] = true;
      for (std::size_t i = 0; i < known.parents[a].size(); ++i) {
        pending.emplace_back(known.parents[a][i].from, given.parents[b][i].from);
      }
    }
    return true;
  }

  bool pair_unique_looks() {
    return std::ranges::equal(known.nodes, given.nodes, [&](const auto& own, const auto& other) {
      return own.first == other.first && own.second.size() == other.second.size() &&
             (own.second.size() > 1 || pair(own.second[0], other.second[0]));
    });
  }
};

}  // namespace

Topology topology_of(const Graph& graph) {
  Topology topology;
  topology.reserve(graph.nodes.size());
  std::ranges::transform(graph.nodes, std::back_inserter(topology), &Node::parents);
  return topology;
}

std::vector<Order> pairings(const Topology& known, const Topology& given) {
  const Looks own(known);
  const Looks other(given);
  Pairing certain{own, other};
  if (!certain.pair_unique_looks()) {
    return {};
  }
  std::vector<Order> found;
  std::vector<Order> turns = other.alike_sinks;
  for (std::size_t tries = 0; tries < kMostPairings; ++tries) {
    Pairing whole = certain;
    if (std::ranges::equal(own.alike_sinks, turns, [&](const Order& sinks, const Order& partners) {
          return std::ranges::equal(sinks, partners,
                                    [&](NodeIndex a, NodeIndex b) { return whole.pair(a, b); });
        })) {
      found.push_back(std::move(whole.partner));
    }
    if (std::ranges::none_of(turns,
                             [](Order& sinks) { return std::ranges::next_permutation(sinks).found; })) {
      return found;
    }
  }
  found.push_back(std::move(certain.partner));
  return found;
}

std::vector<bool> ambiguous_nodes(const Topology& topology, std::size_t tries) {
  std::vector<bool> ambiguous(topology.size());
  if (const Looks looks(topology); !looks.pairs_in_at_most(tries)) {
    Pairing certain{looks, looks};
    certain.pair_unique_looks();
    for (NodeIndex node = 0; node < topology.size(); ++node) {
      ambiguous[node] = certain.partner[node] == kUnpaired;
    }
  }
  return ambiguous;
}

}  // namespace inlane
