#include <algorithm>
#include <map>
#include <utility>

#include "passes/checks.hpp"
#include "passes/join_adjacent.hpp"
#include "passes/lane_model.hpp"
#include "passes/words.hpp"

namespace inlane {
namespace {

constexpr std::size_t kNamedCulprits = 4;

// Irregular graphs take a few lanes more than their width in any order.
bool explodes(std::size_t lanes, std::size_t width) {
  constexpr std::size_t kSlack = 8;
  return lanes >= std::max(2 * width, width + kSlack);
}

// A node opens a lane because a sibling that was recorded earlier took their parent's. Returns that sibling.
NodeIndex culprit_for(NodeIndex opener, const Dag& dag, const Lanes& lanes) {
  for (const NodeIndex parent : dag.parents(opener)) {
    for (const NodeIndex sibling : dag.children(parent)) {
      if (sibling < opener && lanes.of[sibling] == lanes.of[parent]) {
        return sibling;
      }
    }
  }
  return opener;
}

// A kernel, by the first of its nodes that cost a lane.
struct Culprit {
  NodeIndex node = 0;
  NodeIndex opener = 0;
  std::size_t lanes = 0;
};

std::vector<Culprit> culprits_in(const Graph& graph, const Lanes& lanes) {
  const Dag dag(graph);
  std::map<std::pair<NodeKind, std::string>, Culprit> by_kernel;
  std::uint32_t opened = 1;
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    if (lanes.of[node] >= opened) {
      opened = lanes.of[node] + 1;
      const NodeIndex culprit = culprit_for(node, dag, lanes);
      const Work& work = graph.nodes[culprit].work;
      ++by_kernel.try_emplace({work.kind, work.name}, Culprit{culprit, node}).first->second.lanes;
    }
  }
  std::vector<Culprit> culprits;
  std::ranges::transform(by_kernel, std::back_inserter(culprits),
                         [](const auto& entry) { return entry.second; });
  std::ranges::stable_sort(culprits, std::greater(), &Culprit::lanes);
  culprits.resize(std::min(culprits.size(), kNamedCulprits));
  return culprits;
}

}  // namespace

std::vector<Finding> check_lanes(const Recording& recording) {
  const Graph& graph = recording.before;
  const Lanes lanes = predict_lanes(graph);
  const std::size_t most = explodes(lanes.count, 1) ? width(flatten(graph).dag) : lanes.count;
  if (!explodes(lanes.count, most)) {
    return {};
  }
  const std::vector<Culprit> culprits = culprits_in(graph, lanes);
  const std::size_t after = predict_lanes(recording.result()).count;
  Finding finding{
      "lane-explosion",
      "lane-explosion:" + (culprits.empty() ? "child-graph" : key_of(graph.nodes[culprits[0].node].work))};
  finding.repaired = !explodes(after, most);
  finding.lines = {"As captured it replays on " + std::to_string(lanes.count) +
                   " lanes (predicted), though at most " + std::to_string(most) + " nodes can run at once."};
  for (const auto& [node, opener, count] : culprits) {
    const Work& work = graph.nodes[node].work;
    finding.nodes.push_back(node);
    finding.lines.push_back(
        name_of(work, node) + " opened " + std::to_string(count) + (count == 1 ? " lane" : " lanes") +
        (node == opener ? "."
                        : ": it is recorded before " + name_of(graph.nodes[opener].work, opener) +
                              ", and takes its lane."));
    finding.add_place("node " + std::to_string(node) + " launched", site_of(graph, work));
  }
  const std::string advice = "leave each fork where it is, and launch the side work right before its join.";
  if (after < lanes.count) {
    finding.fix = "Rewrote it to " + std::to_string(after) + " lanes. To fix the source, " + advice;
  } else if (join_adjacent(graph)) {
    finding.fix = "To fix the source, " + advice;
  } else {
    finding.fix = "No order of recording that inlane knows does better. Fewer side streams at each fork may.";
  }
  return {finding};
}

}  // namespace inlane
