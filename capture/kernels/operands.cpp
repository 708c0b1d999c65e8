#include "capture/kernels/operands.hpp"

#include <algorithm>
#include <utility>

namespace inlane {

// One address may be several operands, as when a call works in place.
const Operand* operand_at(std::span<const Operand> operands, std::uint64_t address) {
  const auto rank = [](const Operand& one) { return std::pair(one.use == Use::kWrite, one.extent); };
  const Operand* found = nullptr;
  for (const Operand& operand : operands) {
    if (reinterpret_cast<std::uint64_t>(operand.pointer) == address &&
        (found == nullptr || rank(operand) > rank(*found))) {
      found = &operand;
    }
  }
  return found;
}

// What the kernel's own code or signature tells is more precise than what is known of the whole call.
void take_use(Access& access, const Operand& operand, Evidence evidence) {
  if (access.exact || access.use != Use::kUnknown || (access.reads() && operand.use == Use::kWrite)) {
    return;
  }
  const std::uint64_t offset = access.address - access.buffer.start;
  const bool fits = offset < access.buffer.size && operand.extent <= access.buffer.size - offset;
  access.use = operand.use;
  access.evidence = evidence;
  access.extent = fits ? operand.extent : 0;
}

// An operator may fork and join streams, so its nodes need not be ordered alike. A schema does not tell which
// of several nodes writes a tensor, nor which part of the tensor each one uses.
void explain_by_schema(std::span<const Operand> tensors, std::span<const std::span<Touch>> nodes) {
  for (const Operand& tensor : tensors) {
    const auto address = reinterpret_cast<std::uint64_t>(tensor.pointer);
    const auto writes_here = [&](const Operand& other) {
      return other.use == Use::kWrite &&
             address - reinterpret_cast<std::uint64_t>(other.pointer) < other.extent;
    };
    // A pointer to a view of a written tensor may just as well have come from that tensor.
    if (operand_at(tensors, address) != &tensor ||
        (tensor.use == Use::kRead && std::ranges::any_of(tensors, writes_here))) {
      continue;
    }
    const auto is_inside = [&](const Touch& touch) {
      return touch.access.trusted() &&
             touch.access.address - address < std::max<std::uint64_t>(tensor.extent, 1);
    };
    const bool has_one_user = std::ranges::count_if(nodes, [&](std::span<const Touch> node) {
                                return std::ranges::any_of(node, is_inside);
                              }) == 1;
    if (!has_one_user && tensor.use == Use::kWrite) {
      continue;
    }
    const Operand known{tensor.pointer, tensor.use, has_one_user ? tensor.extent : 0};
    for (const std::span<Touch> node : nodes) {
      for (Touch& touch : node) {
        if (touch.access.trusted() && touch.access.address == address) {
          take_use(touch.access, known, Evidence::kSchema);
        }
      }
    }
  }
}

}  // namespace inlane
