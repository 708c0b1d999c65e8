// What each kernel of a module does with its arguments, as far as its PTX shows.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "capture/graph/access.hpp"

namespace inlane::ptx {

struct WordUse {
  Use use = Use::kUnknown;  // what the kernel may do; a mask or a branch can still keep it from that
  bool pointer = false;     // the PTX marks it as one, or follows it
  bool in_place = false;    // it is both read and written
  bool operator==(const WordUse&) const = default;
};

struct ParameterUse {
  std::size_t size = 0;
  // One for every eight bytes. The first word of a tensor map stands for its tensor.
  std::vector<WordUse> words;
  bool marked = false;  // as a pointer, as Triton's are
  bool operator==(const ParameterUse&) const = default;
};

using KernelUses = std::vector<ParameterUse>;
using ModuleUses = std::unordered_map<std::string, KernelUses>;  // by symbol

// Leaves out the kernels that it cannot follow. It takes linear time, whatever the text.
ModuleUses uses_in(std::string_view text);

// Whether any instruction has the scope .sys, which a kernel needs in order to wait for another GPU.
bool has_system_scope(std::string_view text);

}  // namespace inlane::ptx
