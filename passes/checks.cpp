#include "passes/checks.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "passes/words.hpp"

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
      Finding finding{"programmatic-edge", "programmatic-edge:" + key_of(node.work)};
      finding.repaired = !has_programmatic_parent(now);
      finding.nodes = {edge.from, node.id};
      finding.lines = {"A programmatic edge lets " + name_of(node.work, node.id) + " start before " +
                           name_of(before.nodes[edge.from].work, edge.from) + " has finished.",
                       "It was built for sm_" + std::to_string(version->second) +
                           ", where the instruction that would wait does not exist."};
      finding.fix =
          std::string(finding.repaired ? "Made it a full edge. "
                                       : "To test this, run with --passes +full-edges. ") +
          "To fix the source, build the kernel for sm_90 or later, or launch it without that attribute.";
      finding.add_place("launched", site_of(before, node.work));
      fold_into(findings, std::move(finding));
    }
  }
}

// Whether one of the checks here makes such a finding. A freed pinned buffer only shows at a launch.
bool follows_from_graph(const Finding& finding) {
  static constexpr std::array kIds = {"stray-work", "unordered-access", "programmatic-edge",
                                      "lane-explosion"};
  return std::ranges::count(kIds, finding.id) > 0 || finding.key.starts_with("host-buffer:stack") ||
         finding.key.starts_with("host-buffer:pageable");
}

}  // namespace

std::vector<Finding> check_programmatic_edges(const Recording& recording) {
  std::vector<Finding> findings;
  find_programmatic_edges(recording.before, recording.result(), findings);
  return findings;
}

std::vector<Finding> check_host_buffers(const Recording& recording) {
  std::vector<Finding> findings;
  for (const Node& node : recording.before.nodes) {
    for (const Access& access : accesses_within(node)) {
      if (access.buffer.unpinned()) {
        const bool on_stack = access.buffer.kind == BufferKind::kStack;
        Finding finding{"host-buffer", on_stack ? "host-buffer:stack" : "host-buffer:pageable"};
        finding.nodes = {node.id};
        finding.lines = {
            name_of(node.work, node.id) + " " + verb_of(access) + " the " + buffer_of(access) + ".",
            "The graph keeps the address, not the contents, so it has to stay valid for every launch."};
        finding.fix = "To fix the source, copy through a pinned buffer that lives as long as the graph.";
        finding.add_place("captured", site_of(recording.before, node.work));
        fold_into(findings, std::move(finding));
      }
    }
  }
  return findings;
}

void run_checks(Recording& recording) {
  if (recording.outcome == Outcome::kNoGraph || recording.source.origin == Origin::kTrace) {
    return;
  }
  std::vector<Finding> old = std::exchange(recording.findings, {});
  std::ranges::remove_copy_if(old, std::back_inserter(recording.findings), follows_from_graph);
  for (const auto check :
       {check_strays, check_races, check_programmatic_edges, check_host_buffers, check_lanes}) {
    for (Finding& finding : check(recording)) {
      // Only the process that made the recording could name its frames, and knew what to suppress.
      if (const auto same = std::ranges::find(old, finding.key, &Finding::key); same != old.end()) {
        finding.places = same->places;
        finding.suppressed = same->suppressed;
      }
      recording.findings.push_back(std::move(finding));
    }
  }
}

}  // namespace inlane
