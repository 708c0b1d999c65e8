// Applies a rewrite to a private clone. The program's own graph is only read.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "capture/graph.hpp"
#include "plugin/captures.hpp"
#include "plugin/driver.hpp"

namespace inlane {

// A rewrite without the graph's contents, so that it also fits another graph of the same shape.
struct Plan {
  // First, nodes and edges are added. These four are empty unless a pass did that.
  std::vector<std::vector<Edge>> shape;            // each node's parents in the program's graph
  std::vector<Stray> strays;                       // without their accesses
  std::map<NodeIndex, std::uint32_t> added;        // the stray that each new node is made from
  std::map<NodeIndex, std::vector<Edge>> parents;  // by id, where they change

  Order order;                  // the ids of all nodes, in their new creation order
  std::size_t kept = 0;         // those after the first `kept` are created again
  CUcontext context = nullptr;  // for copies and memsets
  std::map<NodeIndex, std::shared_ptr<const Plan>> bodies;  // for every child-graph node

  Plan(const Graph& before, const Graph& after, CUcontext capture_context);

  [[nodiscard]] bool edits_anything() const;  // other than the creation order
  [[nodiscard]] bool changes_anything() const;
};

// What stands for one of the program's nodes in the clone.
struct Counterpart {
  CUgraphNode node = nullptr;
  CUgraphNode owner = nullptr;       // the program's child-graph node that holds it, if any
  std::shared_ptr<const Plan> body;  // of a child-graph node
};

struct RewrittenClone {
  driver::OwnedGraph graph;
  std::unordered_map<CUgraphNode, Counterpart> counterparts;
  std::vector<CUgraphNode> added{};
};

// Throws if the driver refuses a step, or if the clone then differs from the plan in any node or edge.
RewrittenClone rewrite_clone(CUgraph graph, const Plan& plan, const CaptureNotes* notes = nullptr);

// Carries the whole plan out on the graph itself. The result owns no graph.
RewrittenClone rewrite_in_place(CUgraph graph, const Plan& plan);

// Only adds the plan's nodes and edges, and to the graph itself. Returns all its nodes.
std::vector<CUgraphNode> edit_in_place(CUgraph graph, const Plan& plan, std::span<const StrayNote> strays);

}  // namespace inlane
