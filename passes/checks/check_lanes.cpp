#include <algorithm>
#include <utility>

#include "capture/recording/phrases.hpp"
#include "capture/support/format.hpp"
#include "passes/checks/above_width.hpp"
#include "passes/checks/checks.hpp"
#include "passes/checks/lane_openers.hpp"
#include "passes/rewrites/join_adjacent.hpp"

namespace inlane {
namespace {

constexpr std::size_t kNamedCulprits = 4;

// Irregular graphs take a few lanes more than their width in any order.
bool explodes(std::size_t lanes, std::size_t width) {
  constexpr std::size_t kSlack = 8;
  return lanes >= std::max(2 * width, width + kSlack);
}

}  // namespace

std::vector<Finding> check_lanes(const Recording& recording) {
  const Graph& graph = recording.before;
  const Lanes lanes = predict_lanes(graph);
  const std::size_t most = explodes(lanes.count, 1) ? width(Skeleton(graph).flat().dag) : lanes.count;
  if (!explodes(lanes.count, most)) {
    return {};
  }
  std::vector<Culprit> culprits = culprits_in(graph, lanes);
  culprits.resize(std::min(culprits.size(), kNamedCulprits));
  const std::size_t after = predict_lanes(recording.result()).count;
  Finding finding = new_finding(
      kLaneExplosion, culprits.empty() ? "child-graph" : key_of(graph.nodes[culprits[0].node].work));
  if (!culprits.empty()) {
    finding.blame(graph.nodes[culprits[0].node].work);
  }
  finding.repaired = !explodes(after, most);
  finding.lines = {
      fmt::format("As captured it replays on {} lanes (predicted), though at most {} nodes can run at once.",
                  lanes.count, most)};
  for (const auto& [node, opener, count] : culprits) {
    const Work& work = graph.nodes[node].work;
    finding.nodes.push_back(node);
    finding.lines.push_back(
        fmt::format("{} opened {}{}{}", name_of(work, node), count, count == 1 ? " lane" : " lanes",
                    node == opener ? "."
                                   : fmt::format(": it is recorded before {}, and takes its lane.",
                                                 name_of(graph.nodes[opener].work, opener))));
    finding.add_place(fmt::format("node {} launched", node), site_of(graph, work));
  }
  if (after < lanes.count) {
    finding.fix = fmt::format("Rewrote it to {} lane{}. ", after, after == 1 ? "" : "s");
  }
  if (const std::string why = why_above_width(recording); !why.empty()) {
    finding.fix += fmt::format("It stays above its width, because {}. ", why);
  }
  finding.fix +=
      join_adjacent_order(graph)
          ? "To fix the source, leave each fork where it is, and launch the side work right before its join."
          : "Launching the side work later would not help. Fewer side streams at each fork may.";
  return {finding};
}

}  // namespace inlane
