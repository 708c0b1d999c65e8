#include "plugin/state/watches.hpp"

#include <utility>

namespace inlane {

void Watches::add(CUgraphExec executable, Watched watched) {
  all_.with([&](auto& all) { all[executable] = std::move(watched); });
}

void Watches::renew(CUgraphExec executable, std::vector<Watch> watches) {
  all_.with([&](auto& all) {
    all[executable].watches = std::move(watches);
    all[executable].frees.reset();
  });
}

void Watches::forget(CUgraphExec executable) {
  all_.with([&](auto& all) { all.erase(executable); });
}

void Watches::forget_node(CUgraphExec executable, CUgraphNode node) {
  all_.with([&](auto& all) {
    if (const auto found = all.find(executable); found != all.end()) {
      std::erase_if(found->second.watches,
                    [&](const Watch& watch) { return watch.handle == node || watch.in_child; });
    }
  });
}

Watches::Stale Watches::take_stale(CUgraphExec executable, Memory& memory) {
  Stale stale;
  all_.with([&](auto& all) {
    const auto found = all.find(executable);
    if (const std::uint64_t frees = memory.frees();
        found == all.end() || std::exchange(found->second.frees, frees) == frees) {
      return;
    }
    stale = {found->second.source, found->second.recording, {}};
    std::erase_if(found->second.watches, [&](const Watch& watch) {
      const std::optional<Block> freed = memory.freed_block(watch.touch);
      if (freed) {
        stale.watches.emplace_back(watch, *freed);
      }
      return freed.has_value();
    });
  });
  return stale;
}

}  // namespace inlane
