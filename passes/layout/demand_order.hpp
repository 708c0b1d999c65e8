// The order in which an expert would have recorded a graph: side work right before the join that needs it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "passes/model/skeleton.hpp"

namespace inlane {

// A division of the nodes into chains, one of which is the main chain.
struct Chains {
  static constexpr std::uint32_t kMain = 0;
  std::vector<std::uint32_t> of;  // by node
};

// The capture streams, if every node has one. The origin is the main chain.
std::optional<Chains> captured_chains(const Skeleton& graph);

// A capture lists a node's predecessor on its own stream first, so first parents give the streams away even
// where they were not recorded, as in a child graph.
Chains first_parent_chains(const Dag& dag);

// For a graph whose parents come in no telling order: if side work came early, a join's latest parent is the
// main one.
Chains latest_parent_chains(const Dag& dag);

// A post-order walk from the sinks that visits a node's parent on its own chain before its other parents.
Order demand_order(const Dag& dag, const Chains& chains);

}  // namespace inlane
