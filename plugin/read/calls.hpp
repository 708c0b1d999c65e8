// A launch, copy or memset, in one form whether it comes from a hook or from a node, and what it touches.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "capture/graph/graph.hpp"
#include "capture/kernels/arguments.hpp"
#include "plugin/driver/driver.hpp"

namespace inlane {

struct KernelCall {
  CUDA_KERNEL_NODE_PARAMS_v2 params{};
  std::span<const CUlaunchAttribute> attributes{};
  bool cooperative = false;
};

// It points into the program's arguments, or into the node.
struct Call {
  std::variant<KernelCall, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS> what;
  bool synchronous = false;
};

// Returns the handle under which the kernel's PTX is known, if it is. A node of a library's kernel has both.
const void* function_or_kernel_of(const CUDA_KERNEL_NODE_PARAMS_v2& params);

// Returns the call of a kernel, copy or memset node, and nothing for any other.
std::optional<Call> call_of(CUgraphNode node);

// A launch may pass a CUkernel where a function is expected, but no other call takes that. It runs in the
// stream's context, which need not be the thread's.
Call with_function(Call call, CUstream stream);

// The rest need a call that has been through with_function(), or that came from a node.

// Returns work that has only its kind and its kernel's name.
Work work_of(const Call& call);

std::vector<Bytes> arguments_of(const CUDA_KERNEL_NODE_PARAMS_v2& params,
                                const driver::ArgumentLayout& layout);

// The source and the destination. 0 stands for an array, which has no address.
std::array<std::uint64_t, 2> ends_of(const CUDA_MEMCPY3D& copy);

// It takes a driver call for each argument, and is empty for a copy or a memset.
driver::ArgumentLayout layout_of(const Call& call);

// Every word that may be an address.
std::vector<std::uint64_t> addresses_in(const Call& call, const driver::ArgumentLayout& layout);

// Finds the buffers that the call uses, by the process's memory map as it is now.
std::vector<Touch> touches_of(const Call& call, const driver::ArgumentLayout& layout);
inline std::vector<Touch> touches_of(const Call& call) { return touches_of(call, layout_of(call)); }

std::vector<Access> accesses_of(std::span<const Touch> touches);

}  // namespace inlane
