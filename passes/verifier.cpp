#include "passes/verifier.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "capture/error.hpp"
#include "capture/reachability.hpp"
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

void verify_record(const Graph& before, const Graph& after) {
  if (after.waits != before.waits || after.strays != before.strays) {
    throw VerifierError("the record of forks and joins, or of strays, changed");
  }
}

void verify_structure(const Graph& before, const Graph& after) {
  if (after.nodes.size() != before.nodes.size()) {
    throw VerifierError("the graph had " + std::to_string(before.nodes.size()) + " nodes and now has " +
                        std::to_string(after.nodes.size()));
  }
  verify_record(before, after);
  const std::size_t kept = count_kept(after);
  const Order sinks = sinks_of(Dag(before));
  std::vector<bool> seen(before.nodes.size());
  NodeIndex last_waiter = 0;
  for (std::size_t i = 0; i < after.nodes.size(); ++i) {
    const Node& now = after.nodes[i];
    require(now.id < seen.size() && !seen[now.id], now.id, "is repeated or new");
    seen[now.id] = true;
    const Node& was = before.nodes[now.id];
    require(now.work == was.work && now.stray == was.stray && now.bodies.size() == was.bodies.size(), now.id,
            "does different work");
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

void verify_added_nodes(const Graph& before, const Graph& after) {
  std::vector<bool> used(before.strays.size());
  for (NodeIndex id = 0; id < after.nodes.size(); ++id) {
    const Node& now = after.nodes[id];
    require(now.id == id, now.id, "changed places");
    if (id < before.nodes.size()) {
      const Node& was = before.nodes[id];
      require(now.work == was.work && now.stray == was.stray, id, "does different work");
    } else {
      require(now.stray.has_value(), id, "is new but is no stray");
      Work work = before.strays[now.stray.value_or(0)].work;
      work.stream = now.work.stream;
      require(now.work == work && before.strays[now.stray.value_or(0)].obstacle.empty(), id,
              "differs from its stray");
    }
    if (now.stray) {
      require(!used[*now.stray], id, "repeats a stray");
      used[*now.stray] = true;
    }
  }
}

void verify_edges(const Graph& before, const Graph& after, const Reachability& order) {
  std::vector<Order> full_children(after.nodes.size());
  for (const Node& now : after.nodes) {
    for (const Edge& edge : now.parents) {
      if (edge.data == EdgeData{}) {
        full_children[edge.from].push_back(now.id);
      } else {
        require(now.id < before.nodes.size() && std::ranges::count(before.nodes[now.id].parents, edge) > 0,
                now.id, "has a new edge that is not a full one");
      }
    }
  }
  for (const Node& was : before.nodes) {
    for (const Edge& edge : was.parents) {
      require(std::ranges::count(after.nodes[was.id].parents, edge) > 0 ||
                  std::ranges::any_of(full_children[edge.from],
                                      [&](NodeIndex child) { return order.reaches(child, was.id); }),
              was.id, "no longer waits for one of its parents");
    }
  }
}

void verify_waiters(const Graph& before, const Reachability& order) {
  const Reachability old_order((Dag(before)));
  Order waiters;
  for (const Node& node : before.nodes) {
    if (node.work.may_wait) {
      require(std::ranges::all_of(waiters,
                                  [&](NodeIndex other) {
                                    return old_order.ordered(other, node.id) == order.ordered(other, node.id);
                                  }),
              node.id, "may wait on another GPU and is newly ordered with another such node");
      waiters.push_back(node.id);
    }
  }
}

}  // namespace

void verify_added_order(const Graph& before, const Graph& after) {
  if (after.nodes.size() < before.nodes.size()) {
    throw VerifierError("the graph lost nodes");
  }
  verify_record(before, after);
  try {
    validate(after);
  } catch (const InputError& error) {
    throw VerifierError(error.what());
  }
  verify_added_nodes(before, after);
  const Reachability order((Dag(after)));
  verify_edges(before, after, order);
  verify_waiters(before, order);
  for (const Node& was : before.nodes) {
    for (std::size_t body = 0; body < was.bodies.size(); ++body) {
      verify_added_order(was.bodies[body], after.nodes[was.id].bodies[body]);
    }
  }
}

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
