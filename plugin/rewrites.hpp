// The executables that were instantiated from a private clone.
//
// An entry ends with its executable or with the program's graph, whichever goes first. Once the graph is gone the
// program has no node left to name, and a longer-lived clone would hold user objects that an update has released.
#pragma once

#include <optional>
#include <unordered_map>

#include "plugin/rewriter.hpp"

namespace inlane {

class Rewrites {
 public:
  struct Entry {
    CUgraph source = nullptr;
    RewrittenClone clone;
  };
  // Dropping entries calls the driver, so they are handed out to be dropped after the lock.
  using Entries = std::unordered_map<CUgraphExec, Entry>;

  void put(Entries&& entries) { entries_.merge(std::move(entries)); }
  [[nodiscard]] Entries take(CUgraphExec executable);
  [[nodiscard]] Entries take_made_from(CUgraph source);

  [[nodiscard]] std::optional<Counterpart> find(CUgraphExec executable, CUgraphNode node) const;
  // Drops a destroyed node and all within it, since the driver may use their handles again.
  void forget(CUgraphNode node);

 private:
  Entries entries_;
};

}  // namespace inlane
