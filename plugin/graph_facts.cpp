#include "plugin/graph_facts.hpp"

#include <algorithm>

namespace inlane {

GraphLocks::Hold::Hold(GraphLocks& locks, CUgraph graph) : locks_(locks), graph_(graph) {
  std::unique_lock lock(locks_.mutex_);
  locks_.released_.wait(lock, [&] { return std::ranges::count(locks_.held_, graph_) == 0; });
  locks_.held_.push_back(graph_);
}

GraphLocks::Hold::~Hold() {
  const std::scoped_lock lock(locks_.mutex_);
  std::erase(locks_.held_, graph_);
  locks_.released_.notify_all();
}

}  // namespace inlane
