// What inlane knows of PyTorch's kernels and files. plugin/hooks/torch_hooks.cpp follows its allocator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace inlane::pytorch {

// Where an argument of an elementwise kernel holds a list of pointers, the first of which is the output.
enum class Operands : std::uint8_t { kNone, kWhole, kAfterOffsets };

// A `kernel` is a demangled name without template arguments, and `type` is that of one of its parameters.
bool owns_kernel(std::string_view kernel);
Operands operands_of(std::string_view kernel, std::string_view type);
// The result is empty if the argument is too short to hold them.
std::span<const std::byte> operands_after_offsets(std::span<const std::byte> argument);

// Leaves the operation, which PyTorch buries among lambdas and the types of its helpers. Other names stay.
void shorten_name(std::string& name);

// Whether the shared library holds the functions through which every built-in operator is called.
bool dispatches_operators(std::string_view library);
// The operator that such a function calls, or nothing for any other demangled signature. As in a schema, the
// name ends in "_" if the operator works in place, and in ".out" if it writes into an argument.
std::string operator_of(std::string_view signature);
bool works_in_place(std::string_view op);
// Only the name of a built-in operator tells this.
bool changes_no_argument(std::string_view op);

// Whether the Python file is PyTorch's, or of another library that stands between the user and a launch.
bool owns_file(std::string_view path);

// Whether the shared library picks among kernels by the sizes of their tensors, as PyTorch and cuBLAS do.
bool chooses_kernels(std::string_view library);

}  // namespace inlane::pytorch
