#include "capture/kernels/arguments.hpp"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

namespace inlane {
namespace {

using Parameter = KernelFacts::Parameter;

constexpr std::size_t kWord = sizeof(std::uint64_t);
constexpr std::size_t kMostTensorMaps = 1U << 16U;
constexpr std::size_t kTensorMapAlignment = 64;

std::uint64_t word_at(Bytes bytes, std::size_t offset) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes.subspan(offset).data(), sizeof word);
  return word;
}

// Device memory lies between 4 GiB and the top of user space.
bool may_be_address(std::uint64_t word) {
  constexpr std::uint64_t kLowest = 1ULL << 32U;
  constexpr std::uint64_t kHighest = 1ULL << 56U;
  return word >= kLowest && word < kHighest;
}

// Stacks, libraries and heaps lie here, and few pairs of 32-bit numbers do.
bool looks_like_host_address(std::uint64_t word) {
  constexpr std::uint64_t kLowest = 1ULL << 46U;
  constexpr std::uint64_t kHighest = 1ULL << 48U;
  return word >= kLowest && word < kHighest;
}

std::size_t hash_of(Bytes bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), TensorMaps::kSize});
}

// The part of a PyTorch elementwise kernel's argument that lists its operands, or nothing.
Bytes operands_in(Bytes argument, pytorch::Operands layout, const MemoryMap& memory) {
  if (layout != pytorch::Operands::kAfterOffsets) {
    return layout == pytorch::Operands::kWhole ? argument : Bytes();
  }
  // A layout that does not fit is left to the general search.
  const Bytes operands = pytorch::operands_after_offsets(argument);
  for (std::size_t offset = 0; offset < operands.size(); offset += kWord) {
    if (!memory.find(word_at(operands, offset))) {
      return {};
    }
  }
  return operands;
}

struct PointerAt {
  std::size_t offset = 0;  // in its argument
  Access access;
};

std::vector<PointerAt> search_struct(Bytes argument, const MemoryMap& memory, const TensorMaps& maps) {
  std::vector<PointerAt> found;
  std::size_t leading = 0;
  bool uninitialised = false;
  for (std::size_t offset = 0; offset + kWord <= argument.size(); offset += kWord) {
    const std::uint64_t word = word_at(argument, offset);
    const std::uint64_t mapped =
        offset % kTensorMapAlignment == 0 ? maps.address_in(argument.subspan(offset)) : 0;
    if (mapped != 0) {
      found.push_back({offset, {mapped}});
      offset += TensorMaps::kSize - kWord;
    } else if (may_be_address(word) && memory.find(word)) {
      found.push_back(
          {offset, {.address = word, .trust = argument.size() == kWord ? Trust::kSure : Trust::kLikely}});
      leading += offset == 0 ? 1 : 0;  // padding never comes first
    } else {
      // A kernel has no use for a host address, so one is a sign of stale bytes from the stack.
      uninitialised = uninitialised || looks_like_host_address(word);
    }
  }
  for (auto& [offset, access] : std::span(found).subspan(leading)) {
    if (uninitialised && access.trust == Trust::kLikely) {
      access.trust = Trust::kDoubtful;
    }
  }
  return found;
}

std::vector<PointerAt> accesses_in(Bytes argument, const Parameter& parameter, const MemoryMap& memory,
                                   const TensorMaps& maps) {
  if (parameter.pointer && argument.size() == kWord) {
    return {{0, {.address = word_at(argument, 0), .direction = parameter.direction}}};
  }
  const Bytes operands = operands_in(argument, parameter.operands, memory);
  if (operands.empty()) {
    return search_struct(argument, memory, maps);
  }
  const auto start = static_cast<std::size_t>(operands.data() - argument.data());
  std::vector<PointerAt> found;
  for (std::size_t offset = 0; offset + kWord <= operands.size(); offset += kWord) {
    found.push_back({start + offset,
                     {.address = word_at(operands, offset),
                      .direction = offset == 0 ? Direction::kWrite : Direction::kRead,
                      .exact = true}});
  }
  return found;
}

void apply_declarations(const KernelFacts& kernel, std::uint32_t argument, Access& access) {
  if (const auto declared = kernel.declared.find(argument); declared != kernel.declared.end()) {
    access.direction = declared->second;
    access.exact = true;
  }
  access.scratch = std::ranges::count(kernel.scratch_arguments, argument) > 0 ||
                   (kernel.scratch && access.direction == Direction::kWrite);
}

}  // namespace

void TensorMaps::add(Bytes descriptor, std::uint64_t address) {
  if (newer_.size() >= kMostTensorMaps) {
    older_ = std::exchange(newer_, {});
  }
  newer_[hash_of(descriptor)] = address;
}

std::uint64_t TensorMaps::address_in(Bytes bytes) const {
  if (bytes.size() < kSize || newer_.empty()) {
    return 0;
  }
  const std::size_t hash = hash_of(bytes);
  for (const auto* half : {&newer_, &older_}) {
    if (const auto found = half->find(hash); found != half->end()) {
      return found->second;
    }
  }
  return 0;
}

std::vector<std::uint64_t> possible_pointers(std::span<const Bytes> arguments) {
  std::vector<std::uint64_t> words;
  for (const Bytes argument : arguments) {
    for (std::size_t offset = 0; offset + kWord <= argument.size(); offset += kWord) {
      if (const std::uint64_t word = word_at(argument, offset); may_be_address(word)) {
        words.push_back(word);
      }
    }
  }
  return words;
}

std::vector<Touch> touches_of(const KernelFacts& kernel, std::span<const Bytes> arguments,
                              const MemoryMap& memory, const TensorMaps& maps, const ptx::KernelUses* uses) {
  const bool typed = kernel.parameters.size() == arguments.size();
  const bool has_uses = uses != nullptr && std::ranges::equal(*uses, arguments, {}, &ptx::ParameterUse::size,
                                                              [](Bytes bytes) { return bytes.size(); });
  std::vector<Touch> touches;
  for (std::uint32_t i = 0; i < arguments.size(); ++i) {
    for (auto& [offset, access] :
         accesses_in(arguments[i], typed ? kernel.parameters[i] : Parameter{}, memory, maps)) {
      if (access.address != 0) {
        access.argument = i;
        apply_declarations(kernel, i, access);
        if (has_uses && offset % kWord == 0) {
          const ptx::WordUse& word = (*uses)[i].words[offset / kWord];
          access.use = word.use;
          access.in_place = word.in_place;
          access.evidence = access.use == Use::kUnknown ? Evidence::kNone : Evidence::kPtx;
        }
        touches.push_back(memory.resolve(access));
      }
    }
  }
  return touches;
}

}  // namespace inlane
