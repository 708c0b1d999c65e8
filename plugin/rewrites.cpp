#include "plugin/rewrites.hpp"

#include <utility>
#include <vector>

namespace inlane {
namespace {

void erase_with_contents(Counterparts& counterparts, CUgraphNode node) {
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

}  // namespace

CUgraphExec Rewrites::resolve(CUgraphExec handle, bool for_change) {
  const auto replaced = replacements_.find(handle);
  CUgraphExec executable = replaced == replacements_.end() ? handle : replaced->second;
  if (Entry* entry = for_change ? find(executable) : nullptr) {
    entry->changed = true;
  }
  return executable;
}

void Rewrites::put(Entries entries) {
  for (const auto& [executable, entry] : entries) {
    if (!entry.superseded.empty()) {
      replacements_[entry.superseded.front()] = executable;
    }
  }
  entries_.merge(entries);
}

void Rewrites::put(TakenNames names) {
  for (auto& [executable, taken] : names) {
    if (Entry* entry = find(executable)) {
      entry->names = std::move(taken);
    }
  }
}

Rewrites::Entries Rewrites::take(CUgraphExec executable) {
  Entries taken;
  taken.insert(entries_.extract(executable));
  std::erase_if(replacements_,
                [&](const auto& pair) { return pair.first == executable || pair.second == executable; });
  return taken;
}

Rewrites::TakenNames Rewrites::take_made_from(CUgraph source) {
  TakenNames taken;
  for (auto& [executable, entry] : entries_) {
    if (entry.names.source == source && source != nullptr) {
      std::swap(taken.emplace_back(executable, Names{}).second, entry.names);
    }
  }
  return taken;
}

Rewrites::Entry* Rewrites::find(CUgraphExec executable) {
  const auto entry = entries_.find(executable);
  return entry == entries_.end() ? nullptr : &entry->second;
}

std::optional<Counterpart> Rewrites::find(CUgraphExec executable, CUgraphNode node) const {
  if (const auto entry = entries_.find(executable); entry != entries_.end()) {
    if (const Counterpart* found = entry->second.names.clone.counterparts.find(node)) {
      return *found;
    }
  }
  return std::nullopt;
}

std::vector<std::pair<CUgraphExec, std::shared_ptr<Waiting>>> Rewrites::waiting() const {
  std::vector<std::pair<CUgraphExec, std::shared_ptr<Waiting>>> found;
  for (const auto& [executable, entry] : entries_) {
    if (entry.waiting) {
      found.emplace_back(executable, entry.waiting);
    }
  }
  return found;
}

void Rewrites::forget(CUgraphNode node) {
  for (auto& [executable, entry] : entries_) {
    erase_with_contents(entry.names.clone.counterparts, node);
    erase_with_contents(entry.names.in_pristine, node);
  }
}

}  // namespace inlane
