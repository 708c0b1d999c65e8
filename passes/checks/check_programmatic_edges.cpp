// Finds programmatic edges into kernels that cannot wait for them.
#include <algorithm>

#include "capture/recording/phrases.hpp"
#include "capture/support/format.hpp"
#include "passes/checks/checks.hpp"

namespace inlane {
namespace {

constexpr std::int64_t kHopper = 90;

bool has_programmatic_parent(const Node& node) {
  return std::ranges::any_of(node.parents, [](const Edge& edge) { return edge.data.type != 0; });
}

void find_programmatic_edges(const Graph& before, const Graph& result, std::vector<Finding>& findings) {
  for (const Node& now : result.nodes) {
    if (now.id >= before.nodes.size()) {
      continue;
    }
    const Node& node = before.nodes[now.id];
    for (std::size_t i = 0; i < std::min(node.bodies.size(), now.bodies.size()); ++i) {
      find_programmatic_edges(node.bodies[i], now.bodies[i], findings);
    }
    const auto version = node.work.attributes.find(kPtxVersion);
    if (version == node.work.attributes.end() || version->second >= kHopper) {
      continue;
    }
    for (const Edge& edge : node.parents) {
      if (edge.data.type == 0) {
        continue;
      }
      Finding finding = new_finding(kProgrammaticEdge, key_of(node.work));
      finding.blame(node.work);
      finding.repaired = !has_programmatic_parent(now);
      finding.nodes = {edge.from, node.id};
      finding.lines = {
          fmt::format("A programmatic edge lets {} start before {} has finished.",
                      name_of(node.work, node.id), name_of(before.nodes[edge.from].work, edge.from)),
          fmt::format("It was built for sm_{}, where the instruction that would wait does not exist.",
                      version->second)};
      finding.fix =
          std::string(finding.repaired ? "Made it a full edge. "
                                       : "To test this, run with --passes +full-edges. ") +
          "To fix the source, build the kernel for sm_90 or later, or launch it without that attribute.";
      finding.add_place("launched", site_of(before, node.work));
      fold_into(findings, std::move(finding));
    }
  }
}

}  // namespace

std::vector<Finding> check_programmatic_edges(const Recording& recording) {
  std::vector<Finding> findings;
  find_programmatic_edges(recording.before, recording.result(), findings);
  return findings;
}

}  // namespace inlane
