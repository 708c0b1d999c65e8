// Finds captured copies that use the stack or pageable memory.
#include "capture/recording/phrases.hpp"
#include "capture/support/format.hpp"
#include "passes/checks/checks.hpp"

namespace inlane {

std::vector<Finding> check_host_buffers(const Recording& recording) {
  std::vector<Finding> findings;
  for (const Node& node : recording.before.nodes) {
    for (const Access& access : accesses_within(node)) {
      if (access.buffer.unpinned()) {
        const bool on_stack = access.buffer.kind == BufferKind::kStack;
        Finding finding = new_finding(kHostBuffer, on_stack ? "stack" : "pageable");
        finding.blame(node.work, access);
        finding.nodes = {node.id};
        finding.lines = {
            fmt::format("{} {} the {}.", name_of(node.work, node.id), verb_of(access), buffer_of(access)),
            "The graph keeps the address, not the contents, so it has to stay valid for every launch."};
        finding.fix = "To fix the source, copy through a pinned buffer that lives as long as the graph.";
        finding.add_place("captured", site_of(recording.before, node.work));
        fold_into(findings, std::move(finding));
      }
    }
  }
  return findings;
}

}  // namespace inlane
