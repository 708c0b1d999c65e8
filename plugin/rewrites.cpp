#include "plugin/rewrites.hpp"

#include <utility>
#include <vector>

namespace inlane {

void Rewrites::put(Entries entries) {
  for (auto& [executable, entry] : entries) {
    entries_.insert_or_assign(executable, std::move(entry));
  }
}

Rewrites::Entries Rewrites::take(CUgraphExec executable) {
  Entries taken;
  taken.insert(entries_.extract(executable));
  return taken;
}

Rewrites::Entries Rewrites::take_made_from(CUgraph source) {
  Entries taken;
  for (auto& [executable, entry] : entries_) {
    if (entry.source != source || source == nullptr) {
      continue;
    }
    if (entry.notes) {
      entry.source = nullptr;
      entry.clone.counterparts = {};
    } else {
      taken.emplace(executable, std::exchange(entry, {nullptr, entry.plan, {}}));
    }
  }
  return taken;
}

std::shared_ptr<const Plan> Rewrites::plan_of(CUgraphExec executable) const noexcept {
  const auto entry = entries_.find(executable);
  return entry == entries_.end() ? nullptr : entry->second.plan;
}

Rewrites::Repair Rewrites::repair_of(CUgraphExec executable) const {
  const auto entry = entries_.find(executable);
  return entry == entries_.end() ? Repair{} : Repair{entry->second.notes, entry->second.clone.added};
}

std::optional<Counterpart> Rewrites::find(CUgraphExec executable, CUgraphNode node) const {
  if (const auto entry = entries_.find(executable); entry != entries_.end()) {
    if (const Counterpart* found = entry->second.clone.counterparts.find(node)) {
      return *found;
    }
  }
  return std::nullopt;
}

void Rewrites::forget(CUgraphNode node) {
  for (auto& [executable, entry] : entries_) {
    auto& counterparts = entry.clone.counterparts;
    std::vector<CUgraphNode> pending = {node};
    while (!pending.empty()) {
      CUgraphNode gone = pending.back();
      pending.pop_back();
      if (const Counterpart* found = counterparts.find(gone); found != nullptr && found->body != nullptr) {
        for (const auto& [inner, counterpart] : counterparts.entries()) {
          if (counterpart.owner == gone) {
            pending.push_back(inner);
          }
        }
      }
      counterparts.erase(gone);
    }
  }
}

}  // namespace inlane
