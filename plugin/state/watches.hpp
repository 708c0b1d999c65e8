// The buffers that each executable points to, so that its launch can tell if one has been freed.
#pragma once

#include <filesystem>
#include <unordered_map>
#include <vector>

#include "capture/recording/recording.hpp"
#include "plugin/driver/cuda.hpp"
#include "plugin/state/memory.hpp"

namespace inlane {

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

class Watches {
 public:
  // The watches whose buffers have gone, each with the freed block.
  struct Stale {
    Source source;
    std::filesystem::path recording;
    std::vector<std::pair<Watch, Block>> watches;
  };

  void add(CUgraphExec executable, Watched watched);
  // Replaces the watches after an update. The executable keeps its source and recording.
  void renew(CUgraphExec executable, std::vector<Watch> watches);
  void forget(CUgraphExec executable);
  // The program has given the node new parameters, or disabled it.
  void forget_node(CUgraphExec executable, CUgraphNode node);

  // Returns each watch only once.
  Stale take_stale(CUgraphExec executable, Memory& memory);

 private:
  Locked<std::unordered_map<CUgraphExec, Watched>> all_;
};

}  // namespace inlane
