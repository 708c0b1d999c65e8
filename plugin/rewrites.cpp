#include "plugin/rewrites.hpp"

#include <vector>

namespace inlane {

Rewrites::Entries Rewrites::take(CUgraphExec executable) {
  Entries taken;
  taken.insert(entries_.extract(executable));
  return taken;
}

Rewrites::Entries Rewrites::take_made_from(CUgraph source) {
  Entries taken;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const auto current = entry++;
    if (current->second.source == source) {
      taken.insert(entries_.extract(current));
    }
  }
  return taken;
}

std::optional<Counterpart> Rewrites::find(CUgraphExec executable, CUgraphNode node) const {
  if (const auto entry = entries_.find(executable); entry != entries_.end()) {
    const auto& counterparts = entry->second.clone.counterparts;
    if (const auto found = counterparts.find(node); found != counterparts.end()) {
      return found->second;
    }
  }
  return std::nullopt;
}

void Rewrites::forget(CUgraphNode node) {
  for (auto& [executable, entry] : entries_) {
    auto& counterparts = entry.clone.counterparts;
    std::vector<CUgraphNode> pending = {node};
    while (!pending.empty()) {
      const auto gone = counterparts.extract(pending.back());
      pending.pop_back();
      if (gone && gone.mapped().body != nullptr) {
        for (const auto& [inner, counterpart] : counterparts) {
          if (counterpart.owner == gone.key()) {
            pending.push_back(inner);
          }
        }
      }
    }
  }
}

}  // namespace inlane
