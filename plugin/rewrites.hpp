// The executables that were instantiated from a private clone.
//
// A plan ends with its executable. The clone ends sooner if the program destroys its own graph: it then has
// no node left to name, and the clone would go on holding user objects that an update has released. Only a
// repaired one stays, since an update names the nodes that were added to it.
#pragma once

#include <optional>
#include <unordered_map>

#include "plugin/rewriter.hpp"

namespace inlane {

class Rewrites {
 public:
  struct Entry {
    CUgraph source = nullptr;
    std::shared_ptr<const Plan> plan;
    RewrittenClone clone;
    std::shared_ptr<const CaptureNotes> notes{};  // only if strays were added
  };
  struct Repair {
    std::shared_ptr<const CaptureNotes> notes;
    std::vector<CUgraphNode> nodes;
  };
  // Dropping entries calls the driver, so they are handed out to be dropped after the lock.
  using Entries = std::unordered_map<CUgraphExec, Entry>;

  // Also restores what was taken.
  void put(Entries entries);
  [[nodiscard]] Entries take(CUgraphExec executable);
  // Takes the clones, and leaves the plans.
  [[nodiscard]] Entries take_made_from(CUgraph source);

  [[nodiscard]] std::shared_ptr<const Plan> plan_of(CUgraphExec executable) const noexcept;
  [[nodiscard]] Repair repair_of(CUgraphExec executable) const;
  [[nodiscard]] std::optional<Counterpart> find(CUgraphExec executable, CUgraphNode node) const;
  // Drops a destroyed node and all within it, since the driver may use their handles again.
  void forget(CUgraphNode node);

 private:
  Entries entries_;
};

}  // namespace inlane
