#include "passes/verifier.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "capture/dag.hpp"
#include "passes/lane_model.hpp"

namespace inlane {
namespace {

void require(bool holds, NodeIndex id, const char* problem) {
  if (!holds) {
    throw VerifierError("node " + std::to_string(id) + " " + problem);
  }
}

bool same_parents(const Node& was, const Node& now, const Graph& after) {
  return std::ranges::equal(was.parents, now.parents, [&](const Edge& old_edge, const Edge& new_edge) {
    return new_edge.from < after.nodes.size() && after.nodes[new_edge.from].id == old_edge.from &&
           new_edge.data == old_edge.data;
  });
}

void verify_structure(const Graph& before, const Graph& after) {
  if (after.nodes.size() != before.nodes.size()) {
    throw VerifierError("the graph had " + std::to_string(before.nodes.size()) + " nodes and now has " +
                        std::to_string(after.nodes.size()));
  }
  if (after.waits != before.waits) {
    throw VerifierError("the record of forks and joins changed");
  }
  const std::size_t kept = count_kept(after);
  const Order sinks = sinks_of(Dag(before));
  std::vector<bool> seen(before.nodes.size());
  NodeIndex last_waiter = 0;
  for (std::size_t i = 0; i < after.nodes.size(); ++i) {
    const Node& now = after.nodes[i];
    require(now.id < seen.size() && !seen[now.id], now.id, "is repeated or new");
    seen[now.id] = true;
    const Node& was = before.nodes[now.id];
    require(now.work == was.work && now.bodies.size() == was.bodies.size(), now.id, "does different work");
    require(same_parents(was, now, after), now.id, "has different parents, or has them in another order");
    require(i < kept || !now.work.fixed, now.id, "is fixed but would be created again");
    require(i < kept || sinks.size() == 1 || !std::ranges::binary_search(sinks, now.id), now.id,
            "is one of several sinks but would be created again");
    require(!now.work.may_wait || std::exchange(last_waiter, now.id) <= now.id, now.id,
            "may wait on another GPU and changed places with another such node");
    for (std::size_t body = 0; body < now.bodies.size(); ++body) {
      verify_structure(was.bodies[body], now.bodies[body]);
    }
  }
}

}  // namespace

void verify(const Graph& before, const Graph& after) {
  verify_structure(before, after);
  const std::size_t was = predict_lanes(before).count;
  const std::size_t now = predict_lanes(after).count;
  if (now >= was) {
    throw VerifierError("it takes the graph from " + std::to_string(was) + " to " + std::to_string(now) +
                        " predicted lanes, which is no gain");
  }
}

}  // namespace inlane
