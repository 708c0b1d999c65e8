#include "plugin/read/recent_nodes.hpp"

#include <algorithm>

#include "plugin/state/process.hpp"
#include "plugin/system/per_thread.hpp"

namespace inlane {
namespace {

// The count stands apart, so that asking for it allocates nothing.
constinit thread_local std::uint64_t t_recent_node_count = 0;

struct LatestCapture {
  cuuint64_t id = 0;
  std::vector<RecentNode> nodes;
};

LatestCapture& latest_capture() { return per_thread<LatestCapture>(); }

}  // namespace

void add_recent_node(cuuint64_t capture, RecentNode node) {
  LatestCapture& latest = latest_capture();
  if (latest.id != capture) {
    latest.id = capture;
    latest.nodes.clear();
  }
  latest.nodes.push_back(node);
  ++t_recent_node_count;
}

std::uint64_t recent_node_count() noexcept { return t_recent_node_count; }

std::span<const RecentNode> nodes_since(std::uint64_t count) {
  if (count >= t_recent_node_count) {
    return {};
  }
  const std::span<const RecentNode> nodes = latest_capture().nodes;
  return nodes.last(std::min<std::uint64_t>(t_recent_node_count - count, nodes.size()));
}

void edit_notes(std::span<const RecentNode> nodes,
                const std::function<void(std::span<NodeNote* const>)>& edit) {
  if (nodes.empty()) {
    return;
  }
  process().captures.with_open(latest_capture().id, [&](OpenCapture& capture) {
    std::vector<NodeNote*> notes;
    for (const RecentNode& node : nodes) {
      if (const auto note = capture.notes.nodes.find(node.handle); note != capture.notes.nodes.end()) {
        notes.push_back(&note->second);
      }
    }
    edit(notes);
  });
}

std::vector<std::span<Touch>> touches_in(std::span<NodeNote* const> notes) {
  std::vector<std::span<Touch>> touches;
  touches.reserve(notes.size());
  for (NodeNote* note : notes) {
    touches.emplace_back(note->touches);
  }
  return touches;
}

}  // namespace inlane
