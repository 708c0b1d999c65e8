#include "passes/pipeline/overview.hpp"

#include <algorithm>
#include <set>

#include "passes/rewrites/memset_kernel.hpp"

namespace inlane {

Overview overview_of(const Graph& graph) {
  std::set<StreamIndex> streams;
  for (const Node& node : graph.nodes) {
    if (node.work.stream) {
      streams.insert(*node.work.stream);
    }
  }
  const auto forks = static_cast<std::size_t>(std::ranges::count_if(graph.waits, &StreamWait::is_fork));
  return {.nodes = graph.nodes.size(),
          .edges = count_edges(graph),
          .width = width(Skeleton(graph).flat().dag),
          .capture_streams = streams.size(),
          .forks = forks,
          .joins = graph.waits.size() - forks,
          .lanes = lanes_of(graph),
          .costly_memsets = is_traced(graph) ? 0 : count_costly_memsets(graph)};
}

}  // namespace inlane
