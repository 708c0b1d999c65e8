#include "capture/kernels/pytorch.hpp"

#include <algorithm>
#include <array>

#include "capture/support/text.hpp"

namespace inlane::pytorch {

bool owns_kernel(std::string_view kernel) {
  return kernel.starts_with("at::") || kernel.starts_with("at_cuda_detail::");
}

// These kernels take all their pointers as char*, so only the order tells the direction.
Operands operands_of(std::string_view kernel, std::string_view type) {
  if ((kernel == "at::native::vectorized_elementwise_kernel" ||
       kernel == "at::native::unrolled_elementwise_kernel") &&
      (type.starts_with("std::array<char*,") || type.starts_with("at::detail::Array<char*,"))) {
    return Operands::kWhole;
  }
  const bool has_offsets =
      kernel == "at::native::elementwise_kernel" && type.starts_with("at::native::gpu_kernel_impl");
  return has_offsets ? Operands::kAfterOffsets : Operands::kNone;
}

// They follow an OffsetCalculator: a count, and for each of 25 dimensions a divider and a stride per operand.
// A small functor comes last.
std::span<const std::byte> operands_after_offsets(std::span<const std::byte> argument) {
  constexpr std::size_t kFixed = 304;
  constexpr std::size_t kPerOperand = 100;
  constexpr std::size_t kPointer = sizeof(void*);
  const std::size_t count =
      argument.size() > kFixed ? (argument.size() - kFixed) / (kPerOperand + kPointer) : 0;
  const std::size_t start = (kFixed + kPerOperand * count + kPointer - 1) / kPointer * kPointer;
  return start + count * kPointer > argument.size() ? std::span<const std::byte>()
                                                    : argument.subspan(start, count * kPointer);
}

void shorten_name(std::string& name) {
  if (!name.starts_with("at::")) {
    return;
  }
  for (const char* noise : {"at::native::", "(at::TensorIteratorBase&)", "(at::TensorIterator&)"}) {
    erase_all(name, noise);
  }
  if (const std::size_t end =
          std::min({name.find("::{lambda"), name.find(", std::array<char*"), name.find('(')});
      end != std::string::npos) {
    name.erase(end);
    const auto open = std::ranges::count(name, '<') - std::ranges::count(name, '>');
    name.append(static_cast<std::size_t>(std::max<std::ptrdiff_t>(open, 0)), '>');
  }
}

bool dispatches_operators(std::string_view library) { return library.ends_with("/libtorch_cpu.so"); }

// Each overload has a struct, such as at::_ops::add__Tensor for add_.Tensor.
std::string operator_of(std::string_view signature) {
  constexpr std::string_view kScope = "at::_ops::";
  if (!signature.starts_with(kScope)) {
    return "";
  }
  std::string_view name = signature.substr(kScope.size());
  name = name.substr(0, name.find("::"));
  // An operator such as __and__ has two underscores of its own at each end.
  const std::size_t twin = name.find("__", 1);
  if (twin != std::string_view::npos || name.ends_with('_')) {
    const bool is_special = name.starts_with("__") && twin != std::string_view::npos;
    return "aten::" + std::string(name.substr(0, std::min(twin, name.size()) + (is_special ? 2 : 1)));
  }
  const auto is_capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  if (const auto* capital = std::ranges::find_if(name, is_capital); capital != name.end()) {
    name = name.substr(0, name.rfind('_', static_cast<std::size_t>(capital - name.begin())));
  }
  const bool has_out = name.ends_with("_out") || signature.find("at::Tensor&") != std::string_view::npos;
  name.remove_suffix(name.ends_with("_out") ? std::string_view("_out").size() : 0);
  return "aten::" + std::string(name) + (has_out ? ".out" : "");
}

bool works_in_place(std::string_view op) { return op.ends_with('_'); }

bool changes_no_argument(std::string_view op) {
  return op.starts_with("aten::") && !works_in_place(op) && !op.ends_with(".out");
}

bool owns_file(std::string_view path) {
  // Inductor's generated code lies in a cache, under a name that is a hash.
  constexpr std::array kMarks = {"-packages/torch/",      "-packages/triton/", "-packages/cupy/",
                                 "-packages/tvm_ffi/",    "-packages/inlane/", "/torchinductor_",
                                 "/torch_compile_cache/", "/contextlib.py"};
  return std::ranges::any_of(kMarks,
                             [&](const char* mark) { return path.find(mark) != std::string_view::npos; });
}

bool chooses_kernels(std::string_view library) {
  return std::ranges::any_of(std::array{"libtorch", "libcublas", "libcudnn"},
                             [&](const char* name) { return library.find(name) != std::string_view::npos; });
}

}  // namespace inlane::pytorch
