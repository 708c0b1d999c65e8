// The nodes that this thread has captured lately, so that the end of a library's call can tell which were
// its.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "plugin/state/captures.hpp"

namespace inlane {

struct RecentNode {
  Handle handle{};
  CUstream stream = nullptr;
  bool is_kernel = false;
};

void add_recent_node(cuuint64_t capture, RecentNode node);

// How many nodes this thread has added so far.
std::uint64_t recent_node_count() noexcept;

// The nodes that came after the first `count`, as far as they are in the thread's latest capture.
std::span<const RecentNode> nodes_since(std::uint64_t count);

// Calls `edit` with the notes of those of this thread's `nodes` whose capture is still open. It runs under a
// lock, so it must not call the driver.
void edit_notes(std::span<const RecentNode> nodes,
                const std::function<void(std::span<NodeNote* const>)>& edit);

std::vector<std::span<Touch>> touches_in(std::span<NodeNote* const> notes);

}  // namespace inlane
