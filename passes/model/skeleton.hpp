// What the passes and the verifier need to know of a graph's own nodes. Nodes are large, so each walk
// over a big graph waits on memory. This takes one.
#pragma once

#include <optional>
#include <vector>

#include "capture/graph/dag.hpp"

namespace inlane {

class Skeleton {
 public:
  struct Traits {
    NodeIndex id = 0;
    std::optional<StreamIndex> stream{};
    NodeKind kind = NodeKind::kKernel;
    bool fixed = false;
    bool may_wait = false;
    // A special edge is one that is not full. How the driver starts the node then depends on its other
    // parents too, so they stay as they are.
    bool has_special_edge = false;

    // Nodes that name one event, or wait on another GPU, are ordered by when the driver takes them up.
    [[nodiscard]] bool takes_turns() const {
      return may_wait || kind == NodeKind::kEventRecord || kind == NodeKind::kEventWait ||
             kind == NodeKind::kChildGraph;
    }
  };

  // The graph must outlive this. Throws InputError if a parent does not exist.
  explicit Skeleton(const Graph& graph);

  [[nodiscard]] const Dag& dag() const { return dag_; }
  [[nodiscard]] std::span<const Traits> nodes() const { return nodes_; }
  [[nodiscard]] bool has(NodeKind kind) const { return (kinds_ >> static_cast<unsigned>(kind) & 1U) != 0; }

  // A programmatic edge does not say that its source has finished, so only paths of full edges imply
  // anything.
  [[nodiscard]] Dag full_edges() const;
  // The full edges that leave no memset, or child graph that could hold one: driver 580 can lose the ordering
  // through a disabled memset.
  [[nodiscard]] Dag firm_edges() const;

  // Flattens the graph with these edges between the graph's own nodes. They must include its programmatic
  // ones.
  [[nodiscard]] FlatGraph flat(const Dag& edges) const;
  [[nodiscard]] FlatGraph flat() const { return flat(dag_); }

 private:
  Dag read_nodes();

  const Graph& graph_;
  std::vector<Traits> nodes_;
  std::vector<Dag::Arc> programmatic_;
  std::uint32_t kinds_ = 0;  // a bit for each
  bool has_special_edges_ = false;
  Dag dag_;
};

}  // namespace inlane
