// A rewrite without the graph's contents, so that it also fits another graph of the same shape.
#pragma once

#include <map>
#include <memory>

#include "capture/pairing.hpp"
#include "plugin/fill.hpp"

namespace inlane {

struct Plan {
  // First, nodes and edges are added and edges dropped. These are empty if only the order changes.
  Topology shape;                            // of the program's graph
  std::vector<Stray> strays;                 // without their accesses
  std::map<NodeIndex, std::uint32_t> added;  // the stray that each new node is made from
  std::map<NodeIndex, EdgeList> parents;     // by id, where they change
  std::map<NodeIndex, Fill> fills;           // the memsets that are created again as kernels

  Order order;                  // the ids of all nodes, in their new creation order
  std::size_t kept = 0;         // those after the first `kept` are created again
  CUcontext context = nullptr;  // for copies and memsets
  std::map<NodeIndex, std::shared_ptr<const Plan>> bodies;  // for every child-graph node

  Plan(const Graph& before, const Graph& after, CUcontext capture_context);

  // Other than the creation order, and in child graphs too.
  [[nodiscard]] bool edits_anything() const { return !shape.empty(); }
  [[nodiscard]] bool changes_anything() const;
};

}  // namespace inlane
