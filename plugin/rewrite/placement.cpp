#include "plugin/rewrite/placement.hpp"

#include <algorithm>
#include <utility>

#include "plugin/rewrite/shape.hpp"

namespace inlane {
namespace {

bool is_child_graph(CUgraphNode node) { return driver::type(node) == CU_GRAPH_NODE_TYPE_GRAPH; }

// A partial pairing serves if the plan names none of the nodes that it leaves open, so any partners will do.
std::optional<Nodes> paired_nodes(const Order& pairing, const Nodes& given, const Plan& plan) {
  const auto is_open = [&](NodeIndex id) { return id < pairing.size() && pairing[id] == kUnpaired; };
  const auto has_open_end = [&](const Plan::Arc& arc) {
    return is_open(arc.child) || is_open(arc.edge.from);
  };
  const auto has_open_key = [&](const auto& entry) { return is_open(entry.first); };
  if (std::ranges::any_of(plan.dropped, has_open_end) || std::ranges::any_of(plan.linked, has_open_end) ||
      std::ranges::any_of(plan.fills, has_open_key) ||
      std::ranges::any_of(plan.bodies, [&](const auto& body) {
        return has_open_key(body) && body.second->edits_anything();
      })) {
    return std::nullopt;
  }
  Nodes left = given;
  Nodes nodes(given.size());
  for (NodeIndex id = 0; id < nodes.size(); ++id) {
    nodes[id] = is_open(id) ? nullptr : std::exchange(left[pairing[id]], nullptr);
  }
  std::erase(left, nullptr);
  auto spare = left.begin();
  for (CUgraphNode& node : nodes) {
    node = node == nullptr ? *spare++ : node;
  }
  return nodes;
}

// Every combination of placements for the child graphs that the plan edits.
std::vector<Placement> with_bodies(Placement outer) {
  const SharedPlan plan = outer.plan;
  const Nodes nodes = outer.nodes;
  std::vector<Placement> combinations = {std::move(outer)};
  for (const auto& [id, body] : plan->bodies) {
    if (!body->edits_anything()) {
      continue;
    }
    if (!is_child_graph(nodes[id])) {
      return {};
    }
    const std::vector<Placement> choices = place_by_topology(driver::child_graph(nodes[id]), body);
    std::vector<Placement> longer;
    for (const Placement& choice : choices) {
      for (std::size_t i = 0; i < combinations.size() && longer.size() < kMostPairings; ++i) {
        longer.emplace_back(combinations[i]).bodies.emplace_back(id, choice);
      }
    }
    combinations = std::move(longer);
  }
  return combinations;
}

}  // namespace

bool Placement::operator==(const Placement& other) const {
  return nodes == other.nodes && bodies == other.bodies;
}

driver::Parent handle_of(const Edge& edge, const Nodes& nodes) {
  return {nodes.at(edge.from), {edge.data.from_port, edge.data.to_port, edge.data.type, {}}};
}

bool has_parents(CUgraphNode node, const EdgeList& edges, const Nodes& nodes) {
  return std::ranges::equal(driver::parents(node), edges, {}, {},
                            [&](const Edge& edge) { return handle_of(edge, nodes); });
}

Placement place_as_read(CUgraph graph, const SharedPlan& plan) {
  Placement placement{graph, plan, driver::first_nodes(graph, plan->own_size())};
  for (const auto& [id, body] : plan->bodies) {
    placement.bodies.emplace_back(id, place_as_read(driver::child_graph(placement.nodes.at(id)), body));
  }
  return placement;
}

std::optional<Placement> place_in_order(CUgraph graph, const SharedPlan& plan) {
  Placement placement{graph, plan, driver::first_nodes(graph, plan->own_size() + 1)};
  const Nodes& nodes = placement.nodes;
  if (nodes.size() != plan->own_size()) {
    return std::nullopt;
  }
  for (NodeIndex id = 0; id < plan->shape.size(); ++id) {
    if (!has_parents(nodes[id], plan->shape[id], nodes)) {
      return std::nullopt;
    }
  }
  for (const auto& [id, body] : plan->bodies) {
    if (auto inner =
            is_child_graph(nodes[id]) ? place_in_order(driver::child_graph(nodes[id]), body) : std::nullopt) {
      placement.bodies.emplace_back(id, *std::move(inner));
    } else if (body->changes_anything()) {
      return std::nullopt;
    }
  }
  return placement;
}

std::vector<Placement> place_by_topology(CUgraph graph, const SharedPlan& plan) {
  const Shape shape = read_shape(graph);
  std::vector<Placement> placements;
  for (const Order& pairing : pairings(plan->shape, topology_of(shape.graph))) {
    if (std::optional<Nodes> nodes = paired_nodes(pairing, shape.nodes, *plan)) {
      std::ranges::move(with_bodies({graph, plan, *std::move(nodes)}), std::back_inserter(placements));
    }
  }
  return placements;
}

bool looks_edited(CUgraph graph, const Plan& plan) {
  return driver::node_count(graph) == plan.order.size() &&
         !pairings(plan.edited_shape(), topology_of(read_shape(graph).graph)).empty();
}

}  // namespace inlane
