// What nodes and launches do.
#include <cstring>

#include "tests/standin/objects.hpp"

namespace standin {
namespace {

MixArguments read_arguments(void* const* list, void* const* extra) {
  MixArguments arguments;
  if (list != nullptr) {
    std::memcpy(static_cast<void*>(&arguments.out), list[0], sizeof(void*));
    std::memcpy(static_cast<void*>(&arguments.a), list[1], sizeof(void*));
    std::memcpy(static_cast<void*>(&arguments.b), list[2], sizeof(void*));
    std::memcpy(&arguments.salt, list[3], sizeof arguments.salt);
    std::memcpy(&arguments.cycles, list[4], sizeof arguments.cycles);
  } else {
    require(extra != nullptr && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER);
    std::memcpy(&arguments, extra[1], sizeof arguments);
  }
  return arguments;
}

void mix(const MixArguments& given) { *given.out = (*given.a * 31U + *given.b) * 2654435761U + given.salt; }

// Its arguments have the same sizes: the start, the pitch, a row's bytes, the rows and a pattern.
void fill(const MixArguments& given) {
  const auto pitch = reinterpret_cast<std::uintptr_t>(given.a);
  const auto row_bytes = reinterpret_cast<std::uintptr_t>(given.b);
  for (std::size_t row = 0; row < given.salt; ++row) {
    const auto start = reinterpret_cast<std::uintptr_t>(given.out) + row * pitch;
    for (std::uintptr_t at = start; at < start + row_bytes; ++at) {
      *reinterpret_cast<std::uint8_t*>(at) = static_cast<std::uint8_t>(given.cycles >> (8 * (at % 4)));
    }
  }
}

void set(const CUDA_MEMSET_NODE_PARAMS_v2& params) {
  for (std::size_t row = 0; row < params.height; ++row) {
    for (std::size_t i = 0; i < params.width; ++i) {
      std::memcpy(reinterpret_cast<void*>(params.dst + row * params.pitch + i * params.elementSize),
                  &params.value, params.elementSize);
    }
  }
}

}  // namespace

Work plain_work(CUgraphNodeType type) {
  Work work;
  work.params.type = type;
  return work;
}

Work kernel_work(const CUDA_KERNEL_NODE_PARAMS_v2& params, CUcontext context) {
  CUfunction given = params.func != nullptr ? params.func : reinterpret_cast<CUfunction>(params.kern);
  require(given != nullptr);
  Work work = plain_work(CU_GRAPH_NODE_TYPE_KERNEL);
  std::memcpy(&work.params.kernel, &params, sizeof params);
  if (given->function != nullptr) {
    work.params.kernel.func = given->function;
    work.params.kernel.kern = reinterpret_cast<CUkernel>(given);
  }
  work.params.kernel.ctx = context;  // given a function, the driver ignores params.ctx
  work.arguments = read_arguments(params.kernelParams, params.extra);
  return work;
}

Work kernel_work(const CUDA_KERNEL_NODE_PARAMS_v1& params, CUcontext context) {
  CUDA_KERNEL_NODE_PARAMS_v2 wider{};
  std::memcpy(&wider, &params, sizeof params);
  return kernel_work(wider, context);
}

Work memcpy_work(const CUDA_MEMCPY3D& params, CUcontext context) {
  Work work = plain_work(CU_GRAPH_NODE_TYPE_MEMCPY);
  work.params.memcpy = {0, 0, &live(context), params};
  return work;
}

Work memset_work(const CUDA_MEMSET_NODE_PARAMS& params, CUcontext context) {
  Work work = plain_work(CU_GRAPH_NODE_TYPE_MEMSET);
  work.params.memset = {params.dst,   params.pitch,  params.value,  params.elementSize,
                        params.width, params.height, &live(context)};
  return work;
}

Work event_work(CUgraphNodeType type, CUevent event) {
  Work work = plain_work(type);
  work.params.eventRecord.event = &live(event);  // a wait's parameters have the same layout
  return work;
}

Work work_from(const CUgraphNodeParams& params) {
  if (const auto& set = params.memset; params.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    check_memset({set.dst, set.pitch, set.value, set.elementSize, set.width, set.height});
  }
  if (params.type != CU_GRAPH_NODE_TYPE_KERNEL) {
    return {params, {}, {}};
  }
  CUDA_KERNEL_NODE_PARAMS_v2 kernel{};
  std::memcpy(&kernel, &params.kernel, sizeof kernel);
  return kernel_work(kernel);
}

void perform(const Work& work) {
  const CUgraphNodeParams& params = work.params;
  const auto address = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    return type == CU_MEMORYTYPE_HOST ? const_cast<void*>(host) : reinterpret_cast<void*>(device);
  };
  switch (params.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: (params.kernel.func->fills ? fill : mix)(work.arguments); break;
    case CU_GRAPH_NODE_TYPE_MEMCPY: {
      const CUDA_MEMCPY3D& copy = params.memcpy.copyParams;
      std::memmove(address(copy.dstMemoryType, copy.dstHost, copy.dstDevice),
                   address(copy.srcMemoryType, copy.srcHost, copy.srcDevice), copy.WidthInBytes);
      break;
    }
    case CU_GRAPH_NODE_TYPE_MEMSET: set(params.memset); break;
    case CU_GRAPH_NODE_TYPE_HOST: params.host.fn(params.host.userData); break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: params.eventRecord.event->recorded = true; break;
    default: break;
  }
}

}  // namespace standin
