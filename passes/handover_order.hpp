// A creation order in which the driver hands each lane along one chain of a cover.
#pragma once

#include <span>

#include "capture/dag.hpp"
#include "passes/chain_cover.hpp"

namespace inlane {

// A node gives its lane to its first child that has none, and its helpers give new lanes to the rest. So a
// node should come after those whose chains its other children continue. The result follows `preferred`,
// which must be topological, except that it pulls such nodes ahead, and the first of each pair in `wishes`.
// Where these needs form a cycle, one is dropped. Every step of the cover must be an edge.
Order handover_order(const Dag& dag, const ChainCover& cover, std::span<const NodeIndex> preferred,
                     std::span<const Dag::Arc> wishes);

}  // namespace inlane
