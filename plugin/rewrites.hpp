// The executables that differ from the program's graphs, or that may come to.
#pragma once

#include <optional>
#include <unordered_map>

#include "plugin/added_nodes.hpp"
#include "plugin/rewriter.hpp"

namespace inlane {

struct Waiting;

class Rewrites {
 public:
  // What it takes to serve the calls that name a node. It ends with the program's graph.
  struct Names {
    CUgraph source = nullptr;
    RewrittenClone clone{};
    Counterparts in_pristine{};  // of `waiting`
  };
  struct Entry {
    SharedPlan plan;  // null if the executable only waits
    Names names;
    AddedNodes added{};
    std::shared_ptr<Waiting> waiting{};
    bool changed = false;  // by the program, since it was instantiated
    // Those that late repairs have replaced. The first is the program's handle, which must not be given out
    // again.
    std::vector<CUgraphExec> superseded{};
  };
  // Dropping these calls the driver, so they are handed out to be dropped after the lock.
  using Entries = std::unordered_map<CUgraphExec, Entry>;
  using TakenNames = std::vector<std::pair<CUgraphExec, Names>>;

  // The executable that stands behind the program's handle. All other functions take that one.
  CUgraphExec resolve(CUgraphExec handle, bool for_change);

  // These also restore what was taken.
  void put(Entries entries);
  void put(TakenNames names);
  [[nodiscard]] Entries take(CUgraphExec executable);
  [[nodiscard]] TakenNames take_made_from(CUgraph source);

  [[nodiscard]] Entry* find(CUgraphExec executable);
  [[nodiscard]] std::optional<Counterpart> find(CUgraphExec executable, CUgraphNode node) const;
  [[nodiscard]] std::vector<std::pair<CUgraphExec, std::shared_ptr<Waiting>>> waiting() const;
  // Drops a destroyed node and all within it, since the driver may use their handles again.
  void forget(CUgraphNode node);

 private:
  Entries entries_;
  std::unordered_map<CUgraphExec, CUgraphExec> replacements_;
};

}  // namespace inlane
