#include "passes/verifier.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "capture/error.hpp"
#include "capture/reachability.hpp"
#include "passes/lane_model.hpp"
#include "passes/memset_kernel.hpp"

namespace inlane {
namespace {

void require(bool holds, NodeIndex id, const char* problem) {
  if (!holds) {
    throw VerifierError("node " + std::to_string(id) + " " + problem);
  }
}

// Each node's id, by position.
Order ids_of(const Skeleton& graph) {
  Order ids(graph.nodes().size());
  std::ranges::transform(graph.nodes(), ids.begin(), &Skeleton::Traits::id);
  return ids;
}

// Finds the nodes of one graph in another, where they stand in another order.
class Whereabouts {
 public:
  Whereabouts(const Skeleton& before, const Skeleton& after) : in_before(ids_of(after)) {
    const Order position = positions_in(ids_of(before));
    std::vector<bool> seen(position.size());
    for (NodeIndex& entry : in_before) {
      require(entry < seen.size() && !seen[entry], entry, "is repeated or new");
      seen[entry] = true;
      entry = position[entry];
    }
  }

  [[nodiscard]] bool same_parents(const Node& was, const Node& now) const {
    return std::ranges::equal(was.parents, now.parents, [&](const Edge& old_edge, const Edge& new_edge) {
      return Edge{in_before[new_edge.from], new_edge.data} == old_edge;
    });
  }

  Order in_before;  // by position in the later graph
};

void verify_record(const Graph& before, const Graph& after) {
  if (after.waits != before.waits || after.strays != before.strays) {
    throw VerifierError("the record of forks and joins, or of strays, changed");
  }
}

// What is bad input elsewhere is a pass's fault here.
template <class Read>
auto blaming_the_pass(Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw VerifierError(error.what());
  }
}

void verify_valid(const Graph& graph) {
  blaming_the_pass([&] { validate(graph); });
}

// `rewired` lists the positions in `after` of the nodes whose parents differ.
void verify_implied_edges(const Skeleton& before, const Skeleton& after, const Order& in_before,
                          const Order& rewired) {
  const Order in_after = positions_in(in_before);
  const Reachability old_order(before.full_edges());
  const Reachability new_order(after.firm_edges());
  for (const NodeIndex now : rewired) {
    const NodeIndex was = in_before[now];
    const NodeIndex id = after.nodes()[now].id;
    const std::span<const NodeIndex> parents = after.dag().parents(now);
    require(!before.nodes()[was].has_special_edge && !after.nodes()[now].has_special_edge, id,
            "has a programmatic edge, and its parents changed");
    for (const NodeIndex parent : parents) {
      require(old_order.reaches(in_before[parent], was), id, "has a new parent that it did not wait for");
    }
    for (const NodeIndex parent : before.dag().parents(was)) {
      require(std::ranges::count(parents, in_after[parent]) > 0 || new_order.reaches(in_after[parent], now),
              id, "no longer waits for one of its parents");
    }
  }
}

// Returns the skeletons of both.
std::pair<Skeleton, Skeleton> verify_structure(const Graph& before, const Graph& after, bool allow_fills) {
  if (after.nodes.size() != before.nodes.size()) {
    throw VerifierError("the graph had " + std::to_string(before.nodes.size()) + " nodes and now has " +
                        std::to_string(after.nodes.size()));
  }
  verify_record(before, after);
  auto skeletons = blaming_the_pass([&] { return std::pair{Skeleton(before), Skeleton(after)}; });
  const Whereabouts where(skeletons.first, skeletons.second);
  const std::size_t kept = count_kept(after);
  const Order sinks = sinks_of(skeletons.first.dag());
  NodeIndex last_waiter = 0;
  Order rewired;
  for (NodeIndex i = 0; i < after.nodes.size(); ++i) {
    const Node& now = after.nodes[i];
    const Node& was = before.nodes[where.in_before[i]];
    require((now.work == was.work || (allow_fills && now.work == as_fill(was.work))) &&
                now.stray == was.stray && now.bodies.size() == was.bodies.size(),
            now.id, "does different work");
    if (!where.same_parents(was, now)) {
      rewired.push_back(i);
    }
    require(i < kept || !now.work.fixed, now.id, "is fixed but would be created again");
    require(i < kept || sinks.size() == 1 || !std::ranges::binary_search(sinks, where.in_before[i]), now.id,
            "is one of several sinks but would be created again");
    require(!now.work.may_wait || std::exchange(last_waiter, now.id) <= now.id, now.id,
            "may wait on another GPU and changed places with another such node");
    for (std::size_t body = 0; body < now.bodies.size(); ++body) {
      verify_structure(was.bodies[body], now.bodies[body], allow_fills);
    }
  }
  if (!rewired.empty()) {
    verify_valid(after);
    verify_implied_edges(skeletons.first, skeletons.second, where.in_before, rewired);
  }
  return skeletons;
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
  verify_valid(after);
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

void verify_fills(const Graph& before, const Graph& after) { verify_structure(before, after, true); }

LaneCounts verify(const Graph& before, const Graph& after) {
  const auto [old_skeleton, new_skeleton] = verify_structure(before, after, false);
  const std::size_t was = predict_lanes(old_skeleton).count;
  const std::size_t now = predict_lanes(new_skeleton).count;
  if (now >= was) {
    throw VerifierError("it takes the graph from " + std::to_string(was) + " to " + std::to_string(now) +
                        " predicted lanes, which is no gain");
  }
  return {was, now};
}

}  // namespace inlane
