// Looks for the creation order and the implied edges with which a graph replays on the fewest lanes.
#pragma once

#include <cstdint>
#include <optional>

#include "passes/skeleton.hpp"

namespace inlane {

enum class Edges : std::uint8_t { kMayChange, kKept };

// Of a graph's own nodes, by their present positions.
struct Layout {
  Order order;
  std::optional<Dag> edges{};  // if they change
  bool unbeatable = false;
};

// A layout that the verifier and the judge allow and that has fewer predicted lanes, if a candidate does.
std::optional<Layout> better_layout(const Skeleton& graph, Edges edges);

}  // namespace inlane
