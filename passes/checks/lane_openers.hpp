// Which kernels cost a graph its lanes, and what to change in its source.
#pragma once

#include "passes/model/lane_model.hpp"

namespace inlane {

// A kernel, by the first of its nodes that cost a lane.
struct Culprit {
  NodeIndex node = 0;
  NodeIndex opener = 0;  // the node whose lane it took, or else itself
  std::size_t lanes = 0;
};

// The costliest first. A node opens a lane because a sibling that was recorded earlier took their parent's.
std::vector<Culprit> culprits_in(const Graph& graph, const Lanes& lanes);

// Side work that is recorded before work that its join also waits for, by the first of its repeats.
struct EarlyBranch {
  NodeIndex head = 0;
  NodeIndex last_before_join = 0;  // on the stream that it joins
  NodeIndex join = 0;
  std::size_t count = 0;
};

// Launching each right before its join gives the order that join-adjacent aims at.
std::vector<EarlyBranch> early_branches(const Graph& graph);

}  // namespace inlane
