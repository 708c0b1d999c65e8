// The graph that the driver behaves as if it made of the program's, before it hands out lanes: empty nodes
// go, and helper nodes leave each kernel at most two kernels to start. This was inferred from traces, and the
// order within every list matters to the result.
#pragma once

#include <vector>

#include "capture/dag.hpp"

namespace inlane {

// With more kernels than this to start, one helper takes them all, last first.
inline constexpr std::size_t kMostDirectChildren = 6;
inline constexpr std::uint64_t kLargestSmallMemset = 4096;

// A small memset of one row does not run as a kernel, and costs host time at every launch.
bool is_slow_memset(const Work& work);

// Vertices are numbered in creation order, and the helpers come after the graph's nodes.
struct DriverView {
  enum class Role : std::uint8_t {
    kNode,
    kLadderStep,  // a helper that starts two vertices
    kGatherer,    // a helper for very many kernels, or for those whose parents stem from different roots
  };
  struct Vertex {
    std::uint32_t first = 0;  // of its children, in `targets`
    std::uint32_t count = 0;
    std::uint32_t parents = 0;
    bool chained = false;  // a kernel whose parents are all kernels, or a helper
    Role role = Role::kNode;
  };
  std::vector<Vertex> vertices;
  Order targets;
  Order order;  // in which lanes are handed out; it lacks the empty nodes that went

  [[nodiscard]] std::span<const NodeIndex> children(NodeIndex vertex) const {
    return {targets.data() + vertices[vertex].first, vertices[vertex].count};
  }
};

// Were the graph's own nodes created in `order`. Throws InputError on a cycle.
DriverView driver_view(const FlatGraph& graph, std::span<const NodeIndex> order);

}  // namespace inlane
