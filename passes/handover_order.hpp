// A creation order in which the driver hands each lane along one chain of a cover.
#pragma once

#include <span>

#include "capture/dag.hpp"
#include "passes/chain_cover.hpp"

namespace inlane {

// A node gives its lane to its first child that has none, and its helpers give new lanes to the rest. So a
// node should come after those whose chains its other children continue. Where such wishes form a cycle, one
// is dropped. Otherwise the result stays close to `preferred`, and tries to keep the order of `turns`.
// Every step of the cover must be an edge.
Order handover_order(const Dag& dag, const ChainCover& cover, std::span<const NodeIndex> preferred,
                     std::span<const NodeIndex> turns);

}  // namespace inlane
