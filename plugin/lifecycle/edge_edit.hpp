// Changes the edges of the program's own graph for the length of one call.
#pragma once

#include "plugin/rewrite/placement.hpp"

namespace inlane {

// The destructor restores the program's graph and those within it, down to the order of each node's parents.
// A graph that gives no edge back keeps the links (see leftover_links.hpp).
class EdgeEdit {
 public:
  explicit EdgeEdit(Placement placement) : placement_(std::move(placement)) {}
  ~EdgeEdit();
  EdgeEdit(const EdgeEdit&) = delete;
  EdgeEdit& operator=(const EdgeEdit&) = delete;

  // Not part of the constructor, so that an edit which fails halfway is undone too.
  void apply();

 private:
  struct Undo {
    CUgraph graph = nullptr;
    std::vector<driver::Arc> links;  // if the plan only adds edges: those, last first
    Nodes later{};                   // or else the nodes from the first changed one on,
    std::vector<driver::Arc> own{};  // and the edges that they had

    void run() const;
  };

  void apply(const Placement& placement);

  Placement placement_;
  std::vector<Undo> undos_;
  bool complete_ = false;
};

}  // namespace inlane
