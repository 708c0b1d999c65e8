#include "plugin/read/node_reader.hpp"

#include <algorithm>
#include <bit>
#include <climits>
#include <utility>

#include "capture/kernels/collectives.hpp"
#include "plugin/state/process.hpp"

namespace inlane {
namespace {

void read_attributes(CUgraphNode node, bool all, Work& work) {
  const auto value = [&](CUlaunchAttributeID id) {
    return driver::try_attribute(node, id).value_or(CUlaunchAttributeValue{});
  };
  const auto put = [&](const char* name, auto number) {
    if (number != decltype(number){}) {
      work.attributes[name] = static_cast<std::int64_t>(number);
    }
  };
  put(kDeviceUpdatable,
      value(CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE).deviceUpdatableKernelNode.deviceUpdatable);
  if (all) {
    const auto cluster = value(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim;
    put("cluster_x", cluster.x);
    put("cluster_y", cluster.y);
    put("cluster_z", cluster.z);
    put("cooperative", value(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative);
    put(kPriority, value(CU_LAUNCH_ATTRIBUTE_PRIORITY).priority);
    put("mem_sync_domain", value(CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN).memSyncDomain);
    put("access_policy_bytes", value(CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW).accessPolicyWindow.num_bytes);
  }
}

Work with_traits(Work work) {
  add_traits(work);
  return work;
}

}  // namespace

NodeReader::NodeReader(AddressRanges shared, Detail detail)
    : shared_(std::move(shared)), detail_(detail), several_devices_(driver::device_count() > 1) {}

Work NodeReader::read(CUgraphNode node, CUcontext context) {
  switch (driver::type(node)) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return detail_ == Detail::kBare ? Work{} : read_kernel(node);
    case CU_GRAPH_NODE_TYPE_MEMCPY: {
      const CUDA_MEMCPY3D copy = driver::memcpy_params(node);
      const auto [from, to] = ends_of(copy);
      return read_transfer(NodeKind::kMemcpy, copy.WidthInBytes, copy.Height * copy.Depth, {from, to},
                           context);
    }
    case CU_GRAPH_NODE_TYPE_MEMSET: {
      const CUDA_MEMSET_NODE_PARAMS set = driver::memset_params(node);
      Work work =
          read_transfer(NodeKind::kMemset, set.elementSize * set.width, set.height, {set.dst}, context);
      if (std::bit_width(set.value) > CHAR_BIT * set.elementSize) {
        work.attributes[kWideValue] = 1;
      }
      if (set.height > 1) {
        work.attributes.insert({{kRows, set.height}, {kPitch, set.pitch}, {kElementSize, set.elementSize}});
      }
      return work;
    }
    case CU_GRAPH_NODE_TYPE_EMPTY: return with_traits({.kind = NodeKind::kEmpty});
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return with_traits({.kind = NodeKind::kEventWait});
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return with_traits({.kind = NodeKind::kEventRecord});
    case CU_GRAPH_NODE_TYPE_HOST: return with_traits({.kind = NodeKind::kHost});
    case CU_GRAPH_NODE_TYPE_GRAPH: return with_traits({.kind = NodeKind::kChildGraph});
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL: return with_traits({.kind = NodeKind::kSemaphoreSignal});
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT: return with_traits({.kind = NodeKind::kSemaphoreWait});
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: return with_traits({.kind = NodeKind::kBatchMemOp});
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return with_traits({.kind = NodeKind::kAlloc, .bytes = driver::alloc_params(node).bytesize});
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return with_traits({.kind = NodeKind::kFree});
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return with_traits({.kind = NodeKind::kConditional});
    default: return with_traits({.kind = NodeKind::kUnknown});
  }
}

NodeReader::Function& NodeReader::function_for(const CUDA_KERNEL_NODE_PARAMS_v2& params) {
  const auto [entry, is_new] =
      functions_.try_emplace(params.func != nullptr ? static_cast<const void*>(params.func) : params.kern);
  Function& function = entry->second;
  if (is_new) {
    function.name = driver::kernel_name(params);
    function.collective = process().memory.is_collective(function.name);
    function.system_scope =
        detail_ == Detail::kAllAttributes && process().memory.has_system_scope(function_or_kernel_of(params));
  }
  return function;
}

const driver::ArgumentLayout& NodeReader::layout_for(const Call& call) {
  const auto* kernel = std::get_if<KernelCall>(&call.what);
  std::optional<driver::ArgumentLayout>& layout =
      kernel == nullptr ? no_layout_ : function_for(kernel->params).layout;
  if (!layout) {
    layout = layout_of(call);
  }
  return *layout;
}

Work NodeReader::read_kernel(CUgraphNode node) {
  const CUDA_KERNEL_NODE_PARAMS_v2 params = driver::kernel_params(node);
  const Function& function = function_for(params);
  Work work{.name = function.name,
            .grid = {params.gridDimX, params.gridDimY, params.gridDimZ},
            .block = {params.blockDimX, params.blockDimY, params.blockDimZ},
            .shared_bytes = params.sharedMemBytes,
            .may_wait = function.collective || takes_remote_memory(params)};
  read_attributes(node, detail_ == Detail::kAllAttributes, work);
  if (function.system_scope) {
    work.attributes[kSystemScope] = 1;
  }
  return work;
}

// The driver does not reveal the contexts of a copy or a memset. They follow from the capture only if the
// node stays within the device's own memory and pinned host memory. Updates compare a node of several rows in
// ways that are not documented, so that stays too.
Work NodeReader::read_transfer(NodeKind kind, std::uint64_t row_bytes, std::uint64_t rows,
                               std::initializer_list<CUdeviceptr> ends, CUcontext context) {
  Work work{.kind = kind, .bytes = row_bytes * rows, .fixed = context == nullptr || rows > 1};
  bool all_on_device = true;
  std::optional<int> device = context == nullptr ? std::nullopt : std::optional(device_of(context));
  for (const CUdeviceptr address : ends) {
    const driver::PointerInfo info = address == 0 ? driver::PointerInfo{} : driver::pointer_info(address);
    const bool on_device = info.memory_type == CU_MEMORYTYPE_DEVICE;
    all_on_device = all_on_device && on_device && info.managed == 0;
    if (on_device && !device) {
      device = info.device;
    }
    work.may_wait = work.may_wait || shared_.contains(address) || (on_device && info.device != device);
    work.fixed = work.fixed || work.may_wait || info.memory_type == 0 || info.managed != 0;
  }
  if (kind == NodeKind::kMemcpy && all_on_device && !work.may_wait) {
    work.attributes[kWithinDevice] = 1;
  } else if (kind == NodeKind::kMemset && !all_on_device) {
    work.attributes[kOffDevice] = 1;
  }
  return work;
}

// Arguments have sizes but no types, so every aligned word counts as a possible pointer.
bool NodeReader::takes_remote_memory(const CUDA_KERNEL_NODE_PARAMS_v2& params) {
  return (several_devices_ || !shared_.empty()) &&
         std::ranges::any_of(possible_pointers(arguments_of(params, layout_for({KernelCall{params}}))),
                             [&](CUdeviceptr word) { return is_remote(word, params.ctx); });
}

bool NodeReader::is_remote(CUdeviceptr address, CUcontext context) {
  if (shared_.contains(address)) {
    return true;
  }
  if (!several_devices_) {
    return false;
  }
  const auto [entry, is_new] = pointers_.try_emplace(address);
  if (is_new) {
    entry->second = driver::pointer_info(address);
  }
  return entry->second.memory_type == CU_MEMORYTYPE_DEVICE && entry->second.device != device_of(context);
}

CUdevice NodeReader::device_of(CUcontext context) {
  const auto [entry, is_new] = devices_.try_emplace(context);
  if (is_new) {
    entry->second = driver::device_of(context);
  }
  return entry->second;
}

}  // namespace inlane
