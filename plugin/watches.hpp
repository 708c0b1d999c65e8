// The buffers that each executable points to, so that its launch can tell if one has been freed.
#pragma once

#include <filesystem>
#include <span>
#include <unordered_map>
#include <vector>

#include "capture/memory_map.hpp"
#include "capture/recording.hpp"
#include "plugin/cuda.hpp"

namespace inlane {

struct Process;

// One node's use of a block. Other nodes that use the same block are not kept.
struct Watch {
  Touch touch;
  CUgraphNode handle = nullptr;
  NodeIndex node = 0;  // of a child graph's node, the one that holds it
  bool in_child = false;
  Work work;  // kind and name
  Site site;
};

struct Watched {
  Source source;
  std::filesystem::path recording;
  std::vector<Watch> watches;
  std::optional<std::uint64_t> frees{};  // the process's count, at the last look
};

using Watches = std::unordered_map<CUgraphExec, Watched>;

// From now on, freeing one of these blocks records the call site, and counts among the process's `frees`.
void watch_blocks(Process& state, std::span<const Touch> touches);

// Called before the launch, which may well crash.
void check_watches(Process& state, CUgraphExec executable);

// The program has given the node new parameters, or disabled it.
void drop_watches(CUgraphExec executable, CUgraphNode node) noexcept;

}  // namespace inlane
