#include "plugin/watches.hpp"

#include <utility>

#include "passes/words.hpp"
#include "plugin/process.hpp"
#include "plugin/sites.hpp"

namespace inlane {
namespace {

const char* fate_of(BufferKind kind) {
  switch (kind) {
    case BufferKind::kTensor: return "went back to PyTorch's cache, which may give it to another tensor";
    case BufferKind::kMapped: return "was unmapped";
    default: return "was freed";
  }
}

Finding describe(const Watch& watch, const Block& freed) {
  const Access& access = watch.touch.access;
  const bool on_host = access.buffer.kind == BufferKind::kPinned;
  const std::string id = on_host ? "host-buffer" : "stale-pointer";
  Finding finding{
      id, id + ":" + key_of(watch.work) + (access.argument ? ":" + std::to_string(*access.argument) : ""),
      access.trust == Trust::kSure};
  finding.nodes = {watch.node};
  finding.lines = {name_of(watch.work, watch.node) + " " + verb_of(access) + " the " + buffer_of(access) +
                       argument_of(access) + ".",
                   std::string("Before this launch, that memory ") + fate_of(freed.buffer.kind) + "."};
  finding.fix =
      "To fix the source, keep the buffer for as long as the graph, or capture again after replacing it.";
  finding.add_place("freed", freed.freed_at);
  finding.add_place("captured", watch.site);
  return finding;
}

}  // namespace

void watch_blocks(Process& state, std::span<const Touch> touches) {
  state.memory.with([&](const Memory& /*locked*/) {
    for (const Touch& touch : touches) {
      for (Block* block = touch.access.trusted() ? touch.block.get() : nullptr; block != nullptr;
           block = block->parent.get()) {
        block->watched = block->buffer.kind != BufferKind::kTensor || !touch.access.buffer.pooled;
      }
    }
  });
}

void check_watches(Process& state, CUgraphExec executable) {
  std::vector<Finding> findings;
  Watched origin;
  state.watches.with([&](Watches& all) {
    const auto found = all.find(executable);
    if (const std::uint64_t frees = state.frees;
        found == all.end() || std::exchange(found->second.frees, frees) == frees) {
      return;
    }
    origin = {found->second.source, found->second.recording, {}};
    state.memory.with([&](const Memory& memory) {
      std::erase_if(found->second.watches, [&](const Watch& watch) {
        const BlockRef freed = memory.map.gone(watch.touch.block, watch.touch.access.address);
        if (freed) {
          fold_into(findings, describe(watch, *freed));
        }
        return freed != nullptr;
      });
    });
  });
  for (Finding& finding : findings) {
    finding.add_place("graph launched", call_site());
    state.reporter.publish(std::move(finding), origin.source, origin.recording);
  }
}

void drop_watches(CUgraphExec executable, CUgraphNode node) noexcept {
  if (Process* state = existing_process(); state != nullptr && state->settings.checks()) {
    state->watches.with([&](Watches& all) {
      if (const auto found = all.find(executable); found != all.end()) {
        std::erase_if(found->second.watches,
                      [&](const Watch& watch) { return watch.handle == node || watch.in_child; });
      }
    });
  }
}

}  // namespace inlane
