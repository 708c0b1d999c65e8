#include "plugin/lifecycle/edge_edit.hpp"

#include <algorithm>

#include "plugin/rewrite/edges.hpp"
#include "plugin/state/process.hpp"

namespace inlane {
namespace {

using Arcs = std::vector<driver::Arc>;

Arcs arcs_into(const Nodes& nodes) {
  Arcs arcs;
  for (CUgraphNode node : nodes) {
    for (const driver::Parent& parent : driver::parents(node)) {
      arcs.push_back({parent, node});
    }
  }
  return arcs;
}

Nodes from_first_changed(const Placement& placement) {
  HandleMap<CUgraphNode, bool> changed(placement.plan->parents.size());
  for (const auto& [id, edges] : placement.plan->parents) {
    changed.emplace(placement.nodes[id], true);
  }
  Nodes nodes = driver::nodes(placement.graph);
  nodes.erase(nodes.begin(), std::ranges::find_if(nodes, [&](CUgraphNode n) { return changed.contains(n); }));
  return nodes;
}

// After a failure, some of the links may be gone already, or may never have been made.
void remove_those_present(CUgraph graph, const Arcs& links) {
  for (const driver::Arc& link : links) {
    if (std::ranges::count(driver::parents(link.child), link.parent) > 0) {
      driver::remove_edges(graph, {&link, 1});
    }
  }
}

}  // namespace

void EdgeEdit::apply() {
  apply(placement_);
  complete_ = true;
}

void EdgeEdit::apply(const Placement& placement) {
  const Plan& plan = *placement.plan;
  if (!plan.parents.empty()) {
    Undo undo{placement.graph, {}};
    if (plan.dropped.empty()) {
      undo.links = handles_of(plan.linked, placement.nodes);
      std::ranges::reverse(undo.links);
    } else {
      undo.later = from_first_changed(placement);
      undo.own = arcs_into(undo.later);
    }
    undos_.push_back(std::move(undo));
    edit_edges(placement.graph, plan, placement.nodes);
  }
  for (const auto& [id, body] : placement.bodies) {
    apply(body);
  }
}

// An edge that comes back would be the last of its source's, and the driver gives out lanes in that order. So
// all edges into later nodes are made again, as the capture made them.
void EdgeEdit::Undo::run() const {
  if (later.empty()) {
    try {
      driver::remove_edges(graph, links);
    } catch (const driver::Error&) {
      remove_those_present(graph, links);
    }
  } else if (Arcs present = arcs_into(later); present != own) {
    std::ranges::reverse(present);
    driver::remove_edges(graph, present);
    driver::add_edges(graph, own);
  }
}

EdgeEdit::~EdgeEdit() {
  for (const Undo& undo : undos_) {
    guarded_twice([&] {
      try {
        undo.run();
      } catch (const driver::Error& error) {
        if (error.code() != CUDA_ERROR_NOT_SUPPORTED || !complete_) {
          throw;
        }
        process().graphs.add_leftover_links(placement_.graph, undo.links);
      }
    });
  }
}

}  // namespace inlane
