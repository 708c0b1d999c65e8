// Which kernels cost a graph its lanes.
#pragma once

#include "passes/lane_model.hpp"

namespace inlane {

// A kernel, by the first of its nodes that cost a lane.
struct Culprit {
  NodeIndex node = 0;
  NodeIndex opener = 0;  // the node whose lane it took, or else itself
  NodeIndex join = 0;    // the first that waits for its branch and another, or else the end of its branch
  std::size_t lanes = 0;
};

// The costliest first. A node opens a lane because a sibling that was recorded earlier took their parent's.
std::vector<Culprit> culprits_in(const Graph& graph, const Lanes& lanes);

}  // namespace inlane
