#include "passes/diff/id_matching.hpp"

#include <algorithm>

#include "capture/graph/reachability.hpp"
#include "passes/rewrites/memset_kernel.hpp"

namespace inlane {
namespace {

// Whether `other` orders the partners of every edge of `graph`.
bool keeps_order(const Graph& graph, const Order& partner, const Graph& other) {
  const Reachability order((Dag(other)));
  for (NodeIndex node = 0; node < graph.nodes.size(); ++node) {
    if (!std::ranges::all_of(graph.nodes[node].parents, [&](const Edge& edge) {
          return order.reaches(partner[edge.from], partner[node]);
        })) {
      return false;
    }
  }
  return true;
}

// Addresses and call sites differ from run to run, and join-adjacent adds head starts.
Work lasting_part(Work work) {
  work.accesses.clear();
  work.site.reset();
  work.attributes.erase(kHeadStart);
  return work;
}

}  // namespace

std::optional<Matching> match_by_ids(const Graph& before, const Graph& after) {
  const std::size_t size = before.nodes.size();
  Matching matching{Order(size, kUnmatched), Order(after.nodes.size(), kUnmatched)};
  Order fills;
  for (NodeIndex node = 0; node < after.nodes.size(); ++node) {
    const Node& now = after.nodes[node];
    if (now.id >= size && now.stray) {
      continue;
    }
    if (now.id >= size || before.nodes[now.id].id != now.id || matching.of_a[now.id] != kUnmatched) {
      return std::nullopt;
    }
    if (const Work& was = before.nodes[now.id].work; now.work == as_fill(was)) {
      fills.push_back(node);
    } else if (lasting_part(now.work) != lasting_part(was)) {
      return std::nullopt;
    }
    matching.of_a[now.id] = node;
    matching.of_b[node] = now.id;
  }
  // A repair may add order.
  if (std::ranges::count(matching.of_a, kUnmatched) > 0 || !keeps_order(before, matching.of_a, after) ||
      (after.nodes.size() == size && !keeps_order(after, matching.of_b, before))) {
    return std::nullopt;
  }
  for (const NodeIndex node : fills) {
    matching.of_a[matching.of_b[node]] = kUnmatched;
    matching.of_b[node] = kUnmatched;
  }
  return matching;
}

}  // namespace inlane
