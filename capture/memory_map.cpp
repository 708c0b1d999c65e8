#include "capture/memory_map.hpp"

#include <iterator>

namespace inlane {
namespace {

std::size_t level_of(BufferKind kind) {
  switch (kind) {
    case BufferKind::kReserved: return 0;
    case BufferKind::kTensor: return 2;
    default: return 1;
  }
}

// PyTorch also makes tensors in a graph's pool while nothing is being captured.
bool is_pooled(const Block& block) {
  return block.buffer.pooled || (block.parent && block.parent->buffer.pooled);
}

bool ends_after(const Block& block, std::uint64_t address) {
  return block.buffer.start + block.buffer.size > address;
}

}  // namespace

const BlockRef& MemoryMap::add(BufferKind kind, std::uint64_t start, std::uint64_t size, bool pooled) {
  Level& level = levels_.at(level_of(kind));
  const auto after = level.lower_bound(start + size);
  while (after != level.begin() && ends_after(*std::prev(after)->second, start)) {
    std::prev(after)->second->freed = true;
    level.erase(std::prev(after));
  }
  if (spare_) {
    spare_.key() = start;
  }
  const BlockRef& block = (spare_ ? level.insert(after, std::move(spare_))
                                  : level.emplace_hint(after, start, std::make_shared<Block>()))
                              ->second;
  block->buffer = {kind, start, size, ++generation_, pooled};
  if (kind == BufferKind::kTensor || kind == BufferKind::kMapped) {
    block->parent = find_at(level_of(kind) - 1, start);
  }
  if (pooled && block->parent) {
    block->parent->buffer.pooled = true;
  }
  return block;
}

bool MemoryMap::retire_unwatched_tensor(std::uint64_t start) {
  Level& level = levels_.at(level_of(BufferKind::kTensor));
  const auto entry = level.find(start);
  if (entry == level.end() || entry->second->watched) {
    return false;
  }
  if (Block& block = *entry->second; entry->second.use_count() == 1) {
    block.parent.reset();
    block.scratch.clear();
    spare_ = level.extract(entry);
  } else {
    block.freed = true;
    level.erase(entry);
  }
  return true;
}

std::vector<BlockRef> MemoryMap::overlapping(BufferKind kind, std::uint64_t start, std::uint64_t size) const {
  const Level& level = levels_.at(level_of(kind));
  std::vector<BlockRef> blocks;
  for (auto entry = level.lower_bound(start + size); entry != level.begin();) {
    const BlockRef& block = (--entry)->second;
    if (!ends_after(*block, start)) {
      break;
    }
    blocks.push_back(block);
  }
  return blocks;
}

void MemoryMap::retire(const BlockRef& block) {
  // Once the driver has freed it, another thread's allocation may have pushed it out already.
  if (!block->freed) {
    block->freed = true;
    levels_.at(level_of(block->buffer.kind)).erase(block->buffer.start);
  }
}

BlockRef MemoryMap::find_at(std::size_t level, std::uint64_t address) const {
  const auto after = levels_.at(level).upper_bound(address);
  if (after == levels_.at(level).begin()) {
    return nullptr;
  }
  const BlockRef& block = std::prev(after)->second;
  return address - block->buffer.start < block->buffer.size ? block : nullptr;
}

BlockRef MemoryMap::find(std::uint64_t address) const {
  const BlockRef tensor = find_at(level_of(BufferKind::kTensor), address);
  return tensor ? tensor : find_at(level_of(BufferKind::kDevice), address);
}

Touch MemoryMap::resolve(Access access) const {
  BlockRef block = find(access.address);
  if (block) {
    access.buffer = block->buffer;
    access.buffer.pooled = is_pooled(*block);
    for (const auto& [start, size] : block->scratch) {
      if (access.overlaps({start, size})) {
        access.scratch = true;
        access.buffer.start = start;
        access.buffer.size = size;
      }
    }
  }
  return {access, std::move(block)};
}

BlockRef MemoryMap::gone(const BlockRef& block, std::uint64_t address) const {
  if (!block) {
    return nullptr;
  }
  const BufferKind kind = block->buffer.kind;
  // A graph's pool outlives its temporaries, and a reserved range may be mapped again, as memory savers do.
  const bool harmless = kind == BufferKind::kMapped ? find_at(level_of(kind), address) != nullptr
                                                    : kind != BufferKind::kDevice &&
                                                          kind != BufferKind::kReserved && is_pooled(*block);
  return block->freed && !harmless ? block : gone(block->parent, address);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes a block
bool MemoryMap::declare_scratch(std::uint64_t start, std::uint64_t size) {
  const BlockRef block = find(start);
  if (block) {
    block->scratch[start] = size;
  }
  return block != nullptr;
}

}  // namespace inlane
