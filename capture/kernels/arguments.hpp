// Finds the pointers among a kernel's arguments. The driver gives their sizes, but not their types.
#pragma once

#include <cstddef>
#include <span>
#include <unordered_map>
#include <vector>

#include "capture/kernels/kernel_facts.hpp"
#include "capture/kernels/ptx_uses.hpp"
#include "capture/memory/memory_map.hpp"

namespace inlane {

using Bytes = std::span<const std::byte>;

// TMA descriptors are opaque, so their addresses are remembered from when they were encoded.
class TensorMaps {
 public:
  static constexpr std::size_t kSize = 128;

  void add(Bytes descriptor, std::uint64_t address);
  // Returns the address in the descriptor with which `bytes` start, or 0 if it is not a known one.
  [[nodiscard]] std::uint64_t address_in(Bytes bytes) const;

 private:
  // The keys are hashes. Libraries encode at every launch, so the older half is dropped whenever the newer
  // one fills up.
  std::unordered_map<std::size_t, std::uint64_t> newer_;
  std::unordered_map<std::size_t, std::uint64_t> older_;
};

// Every aligned word that is high enough to be an address of device memory.
std::vector<std::uint64_t> possible_pointers(std::span<const Bytes> arguments);

// A parameter whose type is a pointer is listed even if no block holds its address. `uses` never changes an
// access's direction, so the PTX cannot give grounds for a repair.
std::vector<Touch> touches_of(const KernelFacts& kernel, std::span<const Bytes> arguments,
                              const MemoryMap& memory, const TensorMaps& maps,
                              const ptx::KernelUses* uses = nullptr);

}  // namespace inlane
