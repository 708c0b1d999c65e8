#include "capture/memory/memory_map.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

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

}  // namespace

BlockRef MemoryMap::add(BufferKind kind, std::uint64_t start, std::uint64_t size, bool pooled) {
  settle();
  BlockRef block = insert({kind, start, size, ++generation_, pooled});
  if (kind != BufferKind::kTensor || (pooled && pools_.size() == kFew)) {
    pools_.clear();
  }
  if (pooled && block->parent && !lies_in_pool(start)) {
    pools_.push_back(block->parent->buffer);
  }
  return block;
}

void MemoryMap::add_young(std::uint64_t start, std::uint64_t size, bool pooled) {
  // The first pooled tensor of an allocation has to mark it, however short its life.
  if (young_.size() == kFew || (pooled && !lies_in_pool(start))) {
    add(BufferKind::kTensor, start, size, pooled);
  } else {
    young_.push_back({BufferKind::kTensor, start, size, ++generation_, pooled});
  }
}

bool MemoryMap::lies_in_pool(std::uint64_t address) const {
  return std::ranges::any_of(pools_, [&](const Buffer& pool) { return address - pool.start < pool.size; });
}

bool MemoryMap::retire_young(std::uint64_t start) {
  const auto found = std::ranges::find(young_, start, &Buffer::start);
  if (found == young_.end()) {
    return false;
  }
  young_.erase(found);
  return true;
}

void MemoryMap::settle() const {
  for (const Buffer& buffer : std::exchange(young_, {})) {
    insert(buffer);
  }
}

BlockRef MemoryMap::insert(const Buffer& buffer) const {
  const std::size_t level = level_of(buffer.kind);
  for (const BlockRef& old : overlapping(buffer.kind, buffer.start, buffer.size)) {
    old->freed = true;
    levels_.at(level).erase(old->buffer.start);
  }
  auto block = std::make_shared<Block>(Block{buffer});
  if (buffer.kind == BufferKind::kTensor || buffer.kind == BufferKind::kMapped) {
    block->parent = find_at(level - 1, buffer.start);
  }
  if (buffer.pooled && block->parent) {
    block->parent->buffer.pooled = true;
  }
  return levels_.at(level)[buffer.start] = block;
}

std::vector<BlockRef> MemoryMap::overlapping(BufferKind kind, std::uint64_t start, std::uint64_t size) const {
  settle();
  const Level& level = levels_.at(level_of(kind));
  std::vector<BlockRef> blocks;
  for (auto entry = level.lower_bound(start + size); entry != level.begin();) {
    const BlockRef& block = (--entry)->second;
    if (block->buffer.start + block->buffer.size <= start) {
      break;
    }
    blocks.push_back(block);
  }
  return blocks;
}

void MemoryMap::retire(const BlockRef& block) {
  settle();
  if (block->buffer.kind != BufferKind::kTensor) {
    pools_.clear();
  }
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
  settle();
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
