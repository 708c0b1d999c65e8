// What the operands of a library's call tell about the kernels that the call launches.
#pragma once

#include <cstdint>
#include <span>

#include "capture/memory/memory_map.hpp"

namespace inlane {

struct Operand {
  const void* pointer = nullptr;
  Use use = Use::kRead;
  std::uint64_t extent = 0;  // 0 unless it fills one range with no gap
};

// Returns the operand that starts at the address, or null. Of several, a written one comes first, and then
// the longest.
const Operand* operand_at(std::span<const Operand> operands, std::uint64_t address);

// Gives the access the operand's use, unless something more precise is known of it.
void take_use(Access& access, const Operand& operand, Evidence evidence);

// Gives a use to the pointers of the nodes that one call of a PyTorch operator captured. `tensors` are the
// call's arguments and results, with the uses that the operator's schema states.
void explain_by_schema(std::span<const Operand> tensors, std::span<const std::span<Touch>> nodes);

}  // namespace inlane
