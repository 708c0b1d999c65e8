// Candidates for a layout that serves the longest paths first.
#pragma once

#include <random>

#include "capture/dag.hpp"

namespace inlane {

// A topological order that begins with the nodes that have the longest way ahead. All nodes take equally
// long, unless `random` is given to draw their durations.
Order urgent_first(const Dag& dag, std::minstd_rand* random);

// Marks the nodes of the path that always takes the most urgent step.
std::vector<bool> longest_path(const Dag& dag, std::span<const NodeIndex> urgent);

// Each node's chain, if the nodes take in turn the chain of their last parent that has not passed it on.
std::vector<std::uint32_t> chains_in_turn(const Dag& dag, std::span<const NodeIndex> order);

}  // namespace inlane
