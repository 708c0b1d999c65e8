// The program's buffers, and what its kernels do with their arguments.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "capture/kernels/arguments.hpp"
#include "capture/kernels/module_catalog.hpp"
#include "capture/memory/remote_memory.hpp"
#include "plugin/system/locked.hpp"

namespace inlane {

class Memory {
 public:
  // What a call is about to free.
  struct Doomed {
    std::vector<BlockRef> blocks;
    bool watched = false;  // someone wants to know where
  };

  void add(BufferKind kind, std::uint64_t start, std::uint64_t size, bool pooled = false);
  void add_tensor(std::uint64_t start, std::uint64_t size, bool pooled);
  // Adds memory that came by no hooked call, unless something is known there already.
  void add_unseen(BufferKind kind, std::uint64_t start, std::uint64_t size);
  void add_tensor_map(Bytes descriptor, std::uint64_t address);

  Doomed about_to_free(BufferKind kind, std::uint64_t start, std::uint64_t size);
  void freed(BufferKind kind, const Doomed& doomed, const Site& site);
  // The quick way for a tensor that nobody has asked about. Returns false for any other.
  bool free_young_tensor(std::uint64_t start);
  // From now on, freeing one of these blocks records the call site, and counts among the frees.
  void watch(std::span<const Touch> touches);
  // This takes no lock. No watched buffer has gone while it stays the same.
  [[nodiscard]] std::uint64_t frees() const { return frees_; }

  std::uint64_t generation();
  std::optional<Buffer> buffer_at(std::uint64_t address);
  Touch resolve(const Access& access);
  std::vector<Touch> touches_of_kernel(const void* function, const std::string& name,
                                       std::span<const Bytes> arguments);
  // The arguments that the kernel's PTX marks as pointers and follows.
  std::vector<std::uint32_t> followed_pointers(const void* function, const std::string& name);
  // A copy of the freed block because of which the touch's address now dangles, if it does.
  std::optional<Block> freed_block(const Touch& touch);
  // Whether the touch's own block has been freed, even if its address is valid again.
  bool has_ended(const Touch& touch);
  // From now on, freeing the touch's own block records the call site, even in a graph's pool.
  void watch_end(const Touch& touch);
  Site end_of(const Touch& touch);
  // Whether no other block has taken the place of the access's buffer, and it has not been freed.
  bool is_alive(const Access& access);

  // These keep what the PTX in an image shows, for as long as its module or library is loaded.
  void load_code(const void* module, std::string_view image);
  void add_part_of_code(const void* part, const void* whole);
  bool knows_code(const void* part);
  void unload_code(const void* module);

  // Returns false if no block holds the start.
  bool declare_scratch(std::uint64_t start, std::uint64_t size);
  void declare(const KernelDeclaration& kernel);
  bool has_system_scope(const void* function);
  bool is_collective(const std::string& kernel);
  bool is_declared_as_expansion(const std::string& kernel);
  [[nodiscard]] bool has_declarations() const { return has_declarations_; }

  // The ranges that another GPU or process can reach.
  AddressRanges remote_ranges();
  Locked<RemoteMemory> remote;

 private:
  struct Known {
    MemoryMap map;
    TensorMaps tensor_maps;
    KernelCatalog kernels;
    ModuleCatalog modules;
  };

  Locked<Known> known_;
  std::atomic<std::uint64_t> frees_ = 0;
  std::atomic<bool> has_declarations_ = false;
};

}  // namespace inlane
