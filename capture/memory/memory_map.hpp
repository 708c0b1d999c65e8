// Which buffer each address belongs to. Whoever holds a block can later ask whether, and where, it was freed.
#pragma once

#include <array>
#include <boost/container/static_vector.hpp>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "capture/graph/access.hpp"
#include "capture/graph/site.hpp"

namespace inlane {

// Only the map, and whoever holds its lock, may look inside.
struct Block {
  Buffer buffer;
  std::shared_ptr<Block> parent{};                   // a tensor's allocation, or a mapping's reserved range
  std::map<std::uint64_t, std::uint64_t> scratch{};  // sizes of the declared parts, by start
  bool watched = false;                              // someone wants to know where it is freed
  bool freed = false;
  Site freed_at{};
};
using BlockRef = std::shared_ptr<Block>;

struct Touch {
  Access access;
  BlockRef block;  // null if the address is in none
};

class MemoryMap {
 public:
  // Blocks that it overlaps at its own level must have been freed unseen, as with their context.
  BlockRef add(BufferKind kind, std::uint64_t start, std::uint64_t size, bool pooled = false);
  // The quick ways, for PyTorch's every allocation and free. Most tensors are freed soon, and before anyone
  // has asked about them, so they never enter the map. The second is false for any other.
  void add_young(std::uint64_t start, std::uint64_t size, bool pooled);
  bool retire_young(std::uint64_t start);

  // The blocks at the level of `kind` that overlap the range.
  [[nodiscard]] std::vector<BlockRef> overlapping(BufferKind kind, std::uint64_t start,
                                                  std::uint64_t size) const;
  void retire(const BlockRef& block);

  // The tensor that holds the address, or else the allocation or mapping, or else null.
  [[nodiscard]] BlockRef find(std::uint64_t address) const;
  // Fills in the access's buffer, which is the declared part if it lies in one.
  [[nodiscard]] Touch resolve(Access access) const;
  // The freed block because of which an address that was in `block` now dangles, or null.
  [[nodiscard]] BlockRef gone(const BlockRef& block, std::uint64_t address) const;

  // The declaration ends with the block. False if no block holds the start.
  bool declare_scratch(std::uint64_t start, std::uint64_t size);

  // Every later block has a higher one.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }

 private:
  static constexpr std::size_t kFew = 8;
  using Level = std::map<std::uint64_t, BlockRef>;  // by start
  [[nodiscard]] BlockRef find_at(std::size_t level, std::uint64_t address) const;

  BlockRef insert(const Buffer& buffer) const;
  void settle() const;
  [[nodiscard]] bool lies_in_pool(std::uint64_t address) const;

  // The young tensors are part of the map's value, so entering them changes nothing.
  mutable boost::container::static_vector<Buffer, kFew> young_;
  boost::container::static_vector<Buffer, kFew> pools_;  // the last allocations that were marked as pooled
  mutable std::array<Level, 3> levels_;                  // reserved ranges; allocations and mappings; tensors
  std::uint64_t generation_ = 0;
};

}  // namespace inlane
