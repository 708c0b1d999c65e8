#include "passes/pipeline/verifier.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "capture/graph/reachability.hpp"
#include "capture/graph/validation.hpp"
#include "capture/support/error.hpp"
#include "capture/support/format.hpp"
#include "passes/model/editability.hpp"
#include "passes/model/lane_model.hpp"
#include "passes/rewrites/memset_kernel.hpp"

namespace inlane {
namespace {

void require(bool holds, NodeIndex id, const char* problem) {
  if (!holds) {
    throw VerifierError(fmt::format("node {} {}", id, problem));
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

using Skeletons = std::pair<Skeleton, Skeleton>;  // before and after

Skeletons skeletons_of(const Graph& before, const Graph& after) {
  if (after.nodes.size() != before.nodes.size()) {
    throw VerifierError(
        fmt::format("the graph had {} nodes and now has {}", before.nodes.size(), after.nodes.size()));
  }
  verify_record(before, after);
  return blaming_the_pass([&] { return Skeletons{Skeleton(before), Skeleton(after)}; });
}

LaneCounts verify_gain(const Skeletons& graphs) {
  const std::size_t was = predict_lanes(graphs.first).count;
  const std::size_t now = predict_lanes(graphs.second).count;
  if (now >= was) {
    throw VerifierError(
        fmt::format("it takes the graph from {} to {} predicted lanes, which is no gain", was, now));
  }
  return {was, now};
}

bool has_parent(const Dag& dag, NodeIndex node, NodeIndex parent) {
  return std::ranges::count(dag.parents(node), parent) > 0;
}

// `rewired` lists the nodes whose parents differ.
void verify_implied_edges(const Skeletons& graphs, const Order& rewired, bool may_drop) {
  const auto& [before, after] = graphs;
  const Dag full = before.full_edges();
  const Reachability old_order(before.dag());
  std::optional<Reachability> new_order;
  for (const NodeIndex node : rewired) {
    const NodeIndex id = after.nodes()[node].id;
    require(!before.nodes()[node].has_special_edge && !after.nodes()[node].has_special_edge, id,
            "has a programmatic edge, and its parents changed");
    for (const NodeIndex parent : after.dag().parents(node)) {
      require(std::ranges::any_of(full.children(parent),
                                  [&](NodeIndex child) { return old_order.reaches(child, node); }),
              id, "has a new parent that it did not wait for");
    }
    for (const NodeIndex parent : before.dag().parents(node)) {
      if (!has_parent(after.dag(), node, parent)) {
        require(may_drop, id, "lost an edge, which a graph with allocation nodes cannot");
        require((new_order ? *new_order : new_order.emplace(after.firm_edges())).reaches(parent, node), id,
                "no longer waits for one of its parents");
      }
    }
  }
}

Skeletons verify_only_links(const Graph& before, const Graph& after, bool may_drop) {
  Skeletons graphs = skeletons_of(before, after);
  Order rewired;
  for (NodeIndex i = 0; i < after.nodes.size(); ++i) {
    const Node& was = before.nodes[i];
    const Node& now = after.nodes[i];
    require(now.id == was.id, now.id, "changed places");
    require(now.work == was.work && now.stray == was.stray && now.bodies.size() == was.bodies.size(), now.id,
            "does different work");
    if (now.parents != was.parents) {
      rewired.push_back(i);
    }
    for (std::size_t body = 0; body < now.bodies.size(); ++body) {
      verify_only_links(was.bodies[body], now.bodies[body], may_drop);
    }
  }
  if (!rewired.empty()) {
    verify_valid(after);
    verify_implied_edges(graphs, rewired, may_drop);
  }
  return graphs;
}

Order ids_in_turn(const Skeleton& graph) {
  Order ids;
  for (const NodeIndex node : visiting_order(graph.dag())) {
    if (graph.nodes()[node].takes_turns()) {
      ids.push_back(graph.nodes()[node].id);
    }
  }
  return ids;
}

bool same_but_for_head_start(Work was, Work now) {
  was.attributes.erase(kHeadStart);
  return now.attributes.erase(kHeadStart) > 0 && now.kind == NodeKind::kKernel && was == now;
}

Skeletons verify_only_order(const Graph& before, const Graph& after, bool allow_fills) {
  Skeletons graphs = skeletons_of(before, after);
  const Whereabouts where(graphs.first, graphs.second);
  const std::size_t kept = count_kept(after);
  const Order sinks = sinks_of(graphs.first.dag());
  for (NodeIndex i = 0; i < after.nodes.size(); ++i) {
    const Node& now = after.nodes[i];
    const Node& was = before.nodes[where.in_before[i]];
    require((now.work == was.work ||
             (allow_fills ? now.work == as_fill(was.work) : same_but_for_head_start(was.work, now.work))) &&
                now.stray == was.stray && now.bodies.size() == was.bodies.size(),
            now.id, "does different work");
    require(where.same_parents(was, now), now.id, "has other parents");
    require(i < kept || !now.work.fixed, now.id, "is fixed but would be created again");
    require(i < kept || sinks.size() == 1 || !std::ranges::binary_search(sinks, where.in_before[i]), now.id,
            "is one of several sinks but would be created again");
    for (std::size_t body = 0; body < now.bodies.size(); ++body) {
      verify_only_order(was.bodies[body], now.bodies[body], allow_fills);
    }
  }
  const Order turns = ids_in_turn(graphs.first);
  const Order new_turns = ids_in_turn(graphs.second);
  if (const auto moved = std::ranges::mismatch(turns, new_turns).in1; moved != turns.end()) {
    require(false, *moved,
            "names an event or may wait on another GPU, and changed places with another such node");
  }
  return graphs;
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

void verify_fills(const Graph& before, const Graph& after) { verify_only_order(before, after, true); }

LaneCounts verify_order(const Graph& before, const Graph& after) {
  return verify_gain(verify_only_order(before, after, false));
}

LaneCounts verify_links(const Graph& before, const Graph& after) {
  return verify_gain(verify_only_links(before, after, can_remove_edges(before)));
}

}  // namespace inlane
