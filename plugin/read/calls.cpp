#include "plugin/read/calls.hpp"

#include <algorithm>
#include <utility>

#include "plugin/state/process.hpp"

namespace inlane {
namespace {

// The argument buffer of a launch that used `extra` instead of `kernelParams`.
Bytes packed_arguments(void* const* extra) {
  const std::byte* buffer = nullptr;
  std::size_t size = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<const std::byte*>(extra[1]);
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = *static_cast<const std::size_t*>(extra[1]);
    }
  }
  return buffer == nullptr ? Bytes() : Bytes(buffer, size);
}

std::uint64_t address_of(CUmemorytype type, const void* host, CUdeviceptr device, std::size_t offset) {
  switch (type) {
    case CU_MEMORYTYPE_HOST: return reinterpret_cast<CUdeviceptr>(host) + offset;
    case CU_MEMORYTYPE_ARRAY: return 0;
    default: return device + offset;
  }
}

// Only the first row counts: others may use the gaps between rows.
std::vector<Access> transfer_accesses(const Call& call) {
  const auto row = [](std::uint64_t address, std::uint64_t bytes, Direction direction) {
    return Access{.address = address, .bytes = bytes, .direction = direction, .exact = true};
  };
  std::vector<Access> accesses;
  if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&call.what)) {
    const auto [from, to] = ends_of(*copy);
    accesses = {row(from, copy->WidthInBytes, Direction::kRead),
                row(to, copy->WidthInBytes, Direction::kWrite)};
  } else if (const auto* set = std::get_if<CUDA_MEMSET_NODE_PARAMS>(&call.what)) {
    accesses = {row(set->dst, set->width * set->elementSize, Direction::kWrite)};
  }
  std::erase_if(accesses, [](const Access& access) { return access.address == 0 || access.bytes == 0; });
  return accesses;
}

// Some memory comes by no call that is hooked, such as a module's variables.
void ask_driver_about(Touch& touch) {
  Access& access = touch.access;
  const driver::PointerInfo info = driver::pointer_info(access.address);
  if (info.memory_type == 0) {
    if (access.bytes != 0) {  // a kernel may never follow its pointer, but a copy does
      access.buffer.kind = is_on_own_stack(access.address) ? BufferKind::kStack : BufferKind::kPageable;
    }
    return;
  }
  const BufferKind kind = info.memory_type == CU_MEMORYTYPE_HOST ? BufferKind::kPinned : BufferKind::kDevice;
  process().memory.add_unseen(kind, info.start, info.size);
  touch = process().memory.resolve(access);
}

}  // namespace

const void* function_or_kernel_of(const CUDA_KERNEL_NODE_PARAMS_v2& params) {
  const bool by_kernel = params.kern != nullptr && process().memory.knows_code(params.kern);
  return by_kernel ? static_cast<const void*>(params.kern) : params.func;
}

std::optional<Call> call_of(CUgraphNode node) {
  switch (driver::type(node)) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return Call{KernelCall{driver::kernel_params(node)}};
    case CU_GRAPH_NODE_TYPE_MEMCPY: return Call{driver::memcpy_params(node)};
    case CU_GRAPH_NODE_TYPE_MEMSET: return Call{driver::memset_params(node)};
    default: return std::nullopt;
  }
}

Call with_function(Call call, CUstream stream) {
  auto* launch = std::get_if<KernelCall>(&call.what);
  if (CUkernel kernel = launch == nullptr ? nullptr : driver::as_kernel(launch->params.func)) {
    const driver::ContextScope scope(driver::context_of(stream));
    launch->params.func = driver::function_of(kernel);
    launch->params.kern = kernel;
  }
  return call;
}

Work work_of(const Call& call) {
  if (const auto* kernel = std::get_if<KernelCall>(&call.what)) {
    return {.name = driver::kernel_name(kernel->params)};
  }
  return {.kind = std::holds_alternative<CUDA_MEMCPY3D>(call.what) ? NodeKind::kMemcpy : NodeKind::kMemset};
}

std::vector<Bytes> arguments_of(const CUDA_KERNEL_NODE_PARAMS_v2& params,
                                const driver::ArgumentLayout& layout) {
  const Bytes packed = params.kernelParams == nullptr ? packed_arguments(params.extra) : Bytes();
  std::vector<Bytes> arguments;
  arguments.reserve(layout.size());
  for (const auto& [offset, size] : layout) {
    if (params.kernelParams != nullptr) {
      const auto* value = static_cast<const std::byte*>(params.kernelParams[arguments.size()]);
      arguments.emplace_back(value, value == nullptr ? 0 : size);
    } else if (offset < packed.size()) {
      arguments.push_back(packed.subspan(offset, std::min(size, packed.size() - offset)));
    }
  }
  return arguments;
}

std::array<std::uint64_t, 2> ends_of(const CUDA_MEMCPY3D& copy) {
  return {address_of(copy.srcMemoryType, copy.srcHost, copy.srcDevice,
                     copy.srcXInBytes + (copy.srcY + copy.srcZ * copy.srcHeight) * copy.srcPitch),
          address_of(copy.dstMemoryType, copy.dstHost, copy.dstDevice,
                     copy.dstXInBytes + (copy.dstY + copy.dstZ * copy.dstHeight) * copy.dstPitch)};
}

driver::ArgumentLayout layout_of(const Call& call) {
  const auto* kernel = std::get_if<KernelCall>(&call.what);
  return kernel == nullptr ? driver::ArgumentLayout() : driver::argument_layout(kernel->params);
}

std::vector<std::uint64_t> addresses_in(const Call& call, const driver::ArgumentLayout& layout) {
  if (const auto* kernel = std::get_if<KernelCall>(&call.what)) {
    return possible_pointers(arguments_of(kernel->params, layout));
  }
  std::vector<std::uint64_t> addresses;
  for (const Access& access : transfer_accesses(call)) {
    addresses.push_back(access.address);
  }
  return addresses;
}

std::vector<Touch> touches_of(const Call& call, const driver::ArgumentLayout& layout) {
  std::vector<Touch> touches;
  if (const auto* kernel = std::get_if<KernelCall>(&call.what)) {
    const std::string name = driver::kernel_name(kernel->params);
    const std::vector<Bytes> arguments = arguments_of(kernel->params, layout);
    touches = process().memory.touches_of_kernel(function_or_kernel_of(kernel->params), name, arguments);
    // A pointer such as -1 is a marker, and a recording could not hold it as an address.
    std::erase_if(touches,
                  [](const Touch& touch) { return !std::in_range<std::int64_t>(touch.access.address); });
  } else {
    for (const Access& access : transfer_accesses(call)) {
      touches.push_back(process().memory.resolve(access));
    }
  }
  for (Touch& touch : touches) {
    if (!touch.block) {
      ask_driver_about(touch);
    }
  }
  return touches;
}

std::vector<Access> accesses_of(std::span<const Touch> touches) {
  std::vector<Access> accesses(touches.size());
  std::ranges::transform(touches, accesses.begin(), &Touch::access);
  return accesses;
}

}  // namespace inlane
