#include "plugin/driver/driver.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <source_location>
#include <string_view>

#include "capture/support/format.hpp"
#include "plugin/system/loader.hpp"

namespace inlane::driver {
namespace {

template <std::size_t N>
struct Symbol {
  std::array<char, N> text{};
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a string literal as a template argument
  constexpr Symbol(const char (&literal)[N]) { std::copy_n(literal, N, text.begin()); }
};

struct Status {
  CUresult code = CUDA_SUCCESS;
  const char* symbol = nullptr;
  bool exported = true;
  [[nodiscard]] bool ok() const { return code == CUDA_SUCCESS; }
};

// The symbol and the type pin the version, whatever cuda.h would map the plain name to.
template <Symbol Name, class Function>
Status call(auto... args) noexcept {
  static constinit std::atomic<Function> cache;
  Function function = cache.load(std::memory_order_acquire);
  if (function == nullptr) {
    function = reinterpret_cast<Function>(loader::driver_symbol(Name.text.data()));
    if (function == nullptr) {
      return {CUDA_ERROR_NOT_FOUND, Name.text.data(), false};
    }
    cache.store(function, std::memory_order_release);
  }
  return {function(args...), Name.text.data()};
}

void check(Status status, std::source_location where = std::source_location::current()) {
  if (status.ok()) {
    return;
  }
  if (!status.exported) {
    throw Error(fmt::format("the driver lacks {}; inlane needs one for CUDA 12.4 or later", status.symbol));
  }
  const std::string_view file = where.file_name();
  throw Error(fmt::format("{} failed with {} at {}:{}", status.symbol, describe(status.code),
                          file.substr(file.rfind('/') + 1), where.line()),
              status.code);
}

// For the many calls that take a handle and fill in one result.
template <class Result, Symbol Name, class Function>
Result get(auto handle, std::source_location where = std::source_location::current()) {
  Result result{};
  check(call<Name, Function>(handle, &result), where);
  return result;
}

template <Symbol Name, class Function>
CUgraphNode add_node(CUgraph graph, auto... params) {
  CUgraphNode node = nullptr;
  check(call<Name, Function>(&node, graph, nullptr, std::size_t{0}, params...));
  return node;
}

// Given several edges, driver 580 applies the data of the first to all. So each call takes a run of equal
// ones.
template <Symbol Name, class Function>
void change_edges(CUgraph graph, std::span<const Arc> arcs) {
  std::vector<CUgraphNode> from;
  std::vector<CUgraphNode> to;
  while (!arcs.empty()) {
    const CUgraphEdgeData first = arcs.front().parent.data;
    from.clear();
    to.clear();
    for (; !arcs.empty() && arcs.front().parent == Parent{arcs.front().parent.node, first};
         arcs = arcs.subspan(1)) {
      from.push_back(arcs.front().parent.node);
      to.push_back(arcs.front().child);
    }
    const std::vector<CUgraphEdgeData> data(from.size(), first);
    check(call<Name, Function>(graph, from.data(), to.data(), data.data(), from.size()));
  }
}

OwnedEvent create_event(unsigned flags) {
  CUevent event = nullptr;
  check(call<"cuEventCreate", PFN_cuEventCreate_v2000>(&event, flags));
  return OwnedEvent(event);
}

Status exchange_capture_mode(CUstreamCaptureMode& mode) {
  return call<"cuThreadExchangeStreamCaptureMode", PFN_cuThreadExchangeStreamCaptureMode_v10010>(&mode);
}

}  // namespace

void Destroyer::operator()(CUgraphExec executable) const noexcept {
  call<"cuGraphExecDestroy", PFN_cuGraphExecDestroy_v10000>(executable);
}

void Destroyer::operator()(CUstream stream) const noexcept {
  call<"cuStreamDestroy_v2", PFN_cuStreamDestroy_v4000>(stream);
}

void Destroyer::operator()(CUevent event) const noexcept {
  call<"cuEventDestroy_v2", PFN_cuEventDestroy_v4000>(event);
}

void Destroyer::operator()(CUgraph graph) const noexcept {
  call<"cuGraphDestroy", PFN_cuGraphDestroy_v10000>(graph);
}

CUcontext current_context() {
  CUcontext current = nullptr;
  check(call<"cuCtxGetCurrent", PFN_cuCtxGetCurrent_v4000>(&current));
  return current;
}

std::optional<std::uint64_t> try_context_id(CUcontext context) noexcept {
  unsigned long long id = 0;
  return call<"cuCtxGetId", PFN_cuCtxGetId_v12000>(context, &id).ok() ? std::optional(id) : std::nullopt;
}

ContextScope::ContextScope(CUcontext context) {
  if (context != nullptr && context != current_context()) {
    check(call<"cuCtxPushCurrent_v2", PFN_cuCtxPushCurrent_v4000>(context));
    pushed_ = true;
  }
}

ContextScope::~ContextScope() {
  const auto pop = [] {
    CUcontext popped = nullptr;
    return call<"cuCtxPopCurrent_v2", PFN_cuCtxPopCurrent_v4000>(&popped).ok();
  };
  if (pushed_ && !pop()) {
    pop();  // or the program would go on in another context
  }
}

RelaxedScope::RelaxedScope() { check(exchange_capture_mode(mode_)); }

RelaxedScope::~RelaxedScope() {
  if (!exchange_capture_mode(mode_).ok()) {
    exchange_capture_mode(mode_);  // or the program would go on in another mode
  }
}

DeviceMemory::DeviceMemory(std::size_t size) {
  check(call<"cuMemAlloc_v2", PFN_cuMemAlloc_v3020>(&start_, size));
}

DeviceMemory::~DeviceMemory() { call<"cuMemFree_v2", PFN_cuMemFree_v3020>(start_); }

std::string describe(CUresult status) {
  const char* name = nullptr;
  call<"cuGetErrorName", PFN_cuGetErrorName_v6000>(status, &name);
  return fmt::format("error {}{}", static_cast<int>(status),
                     name == nullptr ? "" : std::string(" (") + name + ")");
}

int version() {
  int result = 0;
  check(call<"cuDriverGetVersion", PFN_cuDriverGetVersion_v2020>(&result));
  return result;
}

int device_count() {
  int result = 0;
  check(call<"cuDeviceGetCount", PFN_cuDeviceGetCount_v2000>(&result));
  return result;
}

CUdevice device_of(CUcontext context) {
  const ContextScope scope(context);
  CUdevice device = 0;
  check(call<"cuCtxGetDevice", PFN_cuCtxGetDevice_v2000>(&device));
  return device;
}

std::string current_device_name() {
  constexpr int kLongest = 256;
  std::array<char, kLongest + 1> name{};
  check(call<"cuDeviceGetName", PFN_cuDeviceGetName_v2000>(name.data(), kLongest, device_of(nullptr)));
  return name.data();
}

std::optional<std::string> try_current_device_name() {
  try {
    return current_device_name();
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<CaptureInfo> try_capture_info(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CaptureInfo info;
  const CUgraphNode* frontier = nullptr;
  const CUgraphEdgeData* data = nullptr;  // without it, a frontier with edge data is refused as a lossy query
  std::size_t count = 0;
  if (!call<"cuStreamGetCaptureInfo_v3", PFN_cuStreamGetCaptureInfo_v12030>(
           stream, &status, &info.id, &info.graph, &frontier, &data, &count)
           .ok() ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    return std::nullopt;
  }
  info.frontier.assign(frontier, frontier + count);
  return info;
}

CaptureState try_capture_state(CUstream stream) noexcept {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CaptureState state;
  if (stream == CU_STREAM_LEGACY) {
    const Status answer = call<"cuStreamIsCapturing", PFN_cuStreamIsCapturing_v10000>(stream, &status);
    if (!answer.ok()) {
      state.status = answer.code == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ? CaptureState::Status::kWouldEndOne
                                                                       : CaptureState::Status::kUnknown;
    }
  } else if (!call<"cuStreamGetCaptureInfo_v3", PFN_cuStreamGetCaptureInfo_v12030>(
                  stream, &status, &state.id, nullptr, nullptr, nullptr, nullptr)
                  .ok()) {
    state.status = CaptureState::Status::kUnknown;
  } else if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
    state.status = status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? CaptureState::Status::kInside
                                                             : CaptureState::Status::kInvalid;
  }
  return state;
}

void wait_for(CUstream earlier, CUstream later) {
  const OwnedEvent event = create_event(CU_EVENT_DISABLE_TIMING);
  record(event.get(), earlier);
  wait_for_event(later, event.get());
}

int priority_of(CUstream stream) {
  return get<int, "cuStreamGetPriority", PFN_cuStreamGetPriority_v5050>(stream);
}

OwnedEvent create_timer() { return create_event(CU_EVENT_DEFAULT); }

void record(CUevent event, CUstream stream) {
  check(call<"cuEventRecord", PFN_cuEventRecord_v2000>(event, stream));
}

void wait_for_event(CUstream stream, CUevent event) {
  check(call<"cuStreamWaitEvent", PFN_cuStreamWaitEvent_v3020>(stream, event, 0U));
}

bool has_finished(CUevent event) {
  const Status status = call<"cuEventQuery", PFN_cuEventQuery_v2000>(event);
  if (status.code != CUDA_ERROR_NOT_READY) {
    check(status);
  }
  return status.ok();
}

double microseconds_between(CUevent start, CUevent end) {
  constexpr double kInAMillisecond = 1000;
  float milliseconds = 0;
  check(call<"cuEventElapsedTime", PFN_cuEventElapsedTime_v2000>(&milliseconds, start, end));
  return kInAMillisecond * milliseconds;
}

CUcontext context_of(CUstream stream) {
  // Merely naming the legacy stream in a call can invalidate a capture.
  if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    return current_context();
  }
  return get<CUcontext, "cuStreamGetCtx", PFN_cuStreamGetCtx_v9020>(stream);
}

bool Parent::operator==(const Parent& other) const {
  return node == other.node && std::memcmp(&data, &other.data, sizeof data) == 0;
}

std::size_t node_count(CUgraph graph) {
  std::size_t count = 0;
  check(call<"cuGraphGetNodes", PFN_cuGraphGetNodes_v10000>(graph, nullptr, &count));
  return count;
}

std::vector<CUgraphNode> nodes(CUgraph graph) { return first_nodes(graph, node_count(graph)); }

std::vector<CUgraphNode> first_nodes(CUgraph graph, std::size_t most) {
  std::vector<CUgraphNode> result(most);
  if (most > 0) {
    check(call<"cuGraphGetNodes", PFN_cuGraphGetNodes_v10000>(graph, result.data(), &most));
    result.resize(std::min(most, result.size()));
  }
  return result;
}

Parents parents(CUgraphNode node) {
  const auto query = [&](CUgraphNode* handles, CUgraphEdgeData* data, std::size_t room) {
    check(call<"cuGraphNodeGetDependencies_v2", PFN_cuGraphNodeGetDependencies_v12030>(node, handles, data,
                                                                                       &room));
    return room;
  };
  Parents result;
  const auto read_into = [&](auto handles, auto data) {
    result.resize(std::min(query(handles.data(), data.data(), handles.size()), handles.size()));
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = {handles[i], data[i]};
    }
  };
  // Most nodes have so few that one call tells their number too.
  constexpr std::size_t kUsual = 4;
  read_into(std::array<CUgraphNode, kUsual>{}, std::array<CUgraphEdgeData, kUsual>{});
  if (result.size() == kUsual) {
    const std::size_t count = query(nullptr, nullptr, 0);
    read_into(std::vector<CUgraphNode>(count), std::vector<CUgraphEdgeData>(count));
  }
  return result;
}

CUgraphNodeType type(CUgraphNode node) {
  return get<CUgraphNodeType, "cuGraphNodeGetType", PFN_cuGraphNodeGetType_v10000>(node);
}

OwnedGraph create_graph() {
  CUgraph result = nullptr;
  check(call<"cuGraphCreate", PFN_cuGraphCreate_v10000>(&result, 0U));
  return OwnedGraph(result);
}

OwnedGraph clone(CUgraph graph) {
  CUgraph result = nullptr;
  check(call<"cuGraphClone", PFN_cuGraphClone_v10000>(&result, graph));
  return OwnedGraph(result);
}

CUgraphNode find_in_clone(CUgraphNode node, CUgraph clone) {
  CUgraphNode result = nullptr;
  check(call<"cuGraphNodeFindInClone", PFN_cuGraphNodeFindInClone_v10000>(&result, node, clone));
  return result;
}

void add_edges(CUgraph graph, std::span<const Arc> arcs) {
  change_edges<"cuGraphAddDependencies_v2", PFN_cuGraphAddDependencies_v12030>(graph, arcs);
}

void remove_edges(CUgraph graph, std::span<const Arc> arcs) {
  change_edges<"cuGraphRemoveDependencies_v2", PFN_cuGraphRemoveDependencies_v12030>(graph, arcs);
}

void try_release(CUgraph graph, CUuserObject object, unsigned count) noexcept {
  call<"cuGraphReleaseUserObject", PFN_cuGraphReleaseUserObject_v11030>(graph, object, count);
}

void destroy_node(CUgraphNode node) {
  check(call<"cuGraphDestroyNode", PFN_cuGraphDestroyNode_v10000>(node));
}

CUDA_KERNEL_NODE_PARAMS_v2 kernel_params(CUgraphNode node) {
  return get<CUDA_KERNEL_NODE_PARAMS_v2, "cuGraphKernelNodeGetParams_v2",
             PFN_cuGraphKernelNodeGetParams_v12000>(node);
}

CUDA_MEMCPY3D memcpy_params(CUgraphNode node) {
  return get<CUDA_MEMCPY3D, "cuGraphMemcpyNodeGetParams", PFN_cuGraphMemcpyNodeGetParams_v10000>(node);
}

CUDA_MEMSET_NODE_PARAMS memset_params(CUgraphNode node) {
  return get<CUDA_MEMSET_NODE_PARAMS, "cuGraphMemsetNodeGetParams", PFN_cuGraphMemsetNodeGetParams_v10000>(
      node);
}

CUDA_MEM_ALLOC_NODE_PARAMS alloc_params(CUgraphNode node) {
  return get<CUDA_MEM_ALLOC_NODE_PARAMS, "cuGraphMemAllocNodeGetParams",
             PFN_cuGraphMemAllocNodeGetParams_v11040>(node);
}

CUgraph child_graph(CUgraphNode node) {
  return get<CUgraph, "cuGraphChildGraphNodeGetGraph", PFN_cuGraphChildGraphNodeGetGraph_v10000>(node);
}

CUevent waited_event(CUgraphNode node) {
  return get<CUevent, "cuGraphEventWaitNodeGetEvent", PFN_cuGraphEventWaitNodeGetEvent_v11010>(node);
}

CUevent recorded_event(CUgraphNode node) {
  return get<CUevent, "cuGraphEventRecordNodeGetEvent", PFN_cuGraphEventRecordNodeGetEvent_v11010>(node);
}

std::optional<CUlaunchAttributeValue> try_attribute(CUgraphNode node, CUlaunchAttributeID id) {
  CUlaunchAttributeValue value{};
  if (call<"cuGraphKernelNodeGetAttribute", PFN_cuGraphKernelNodeGetAttribute_v11000>(node, id, &value)
          .ok()) {
    return value;
  }
  return std::nullopt;
}

CUgraphNode add_kernel(CUgraph graph, const CUDA_KERNEL_NODE_PARAMS_v2& params) {
  return add_node<"cuGraphAddKernelNode_v2", PFN_cuGraphAddKernelNode_v12000>(graph, &params);
}

CUgraphNode add_memcpy(CUgraph graph, const CUDA_MEMCPY3D& params, CUcontext context) {
  return add_node<"cuGraphAddMemcpyNode", PFN_cuGraphAddMemcpyNode_v10000>(graph, &params, context);
}

CUgraphNode add_memset(CUgraph graph, const CUDA_MEMSET_NODE_PARAMS& params, CUcontext context) {
  return add_node<"cuGraphAddMemsetNode", PFN_cuGraphAddMemsetNode_v10000>(graph, &params, context);
}

CUgraphNode add_empty(CUgraph graph) {
  return add_node<"cuGraphAddEmptyNode", PFN_cuGraphAddEmptyNode_v10000>(graph);
}

CUgraphNode add_event_wait(CUgraph graph, CUevent event) {
  return add_node<"cuGraphAddEventWaitNode", PFN_cuGraphAddEventWaitNode_v11010>(graph, event);
}

CUgraphNode add_event_record(CUgraph graph, CUevent event) {
  return add_node<"cuGraphAddEventRecordNode", PFN_cuGraphAddEventRecordNode_v11010>(graph, event);
}

void set_attribute(CUgraphNode node, CUlaunchAttributeID id, const CUlaunchAttributeValue& value) {
  check(call<"cuGraphKernelNodeSetAttribute", PFN_cuGraphKernelNodeSetAttribute_v11000>(node, id, &value));
}

int priority_of(CUgraphNode kernel) {
  CUlaunchAttributeValue value{};
  check(call<"cuGraphKernelNodeGetAttribute", PFN_cuGraphKernelNodeGetAttribute_v11000>(
      kernel, CU_LAUNCH_ATTRIBUTE_PRIORITY, &value));
  return value.priority;
}

bool set_priority(CUgraphNode kernel, int priority) {
  const CUlaunchAttributeValue value{.priority = priority};
  const Status status = call<"cuGraphKernelNodeSetAttribute", PFN_cuGraphKernelNodeSetAttribute_v11000>(
      kernel, CU_LAUNCH_ATTRIBUTE_PRIORITY, &value);
  if (status.code != CUDA_ERROR_INVALID_VALUE) {
    check(status);
  }
  return status.ok();
}

void set_enabled(CUgraphExec executable, CUgraphNode node, bool enabled) {
  check(call<"cuGraphNodeSetEnabled", PFN_cuGraphNodeSetEnabled_v11060>(executable, node, enabled ? 1U : 0U));
}

void set_kernel(CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2& params) {
  check(call<"cuGraphExecKernelNodeSetParams_v2", PFN_cuGraphExecKernelNodeSetParams_v12000>(executable, node,
                                                                                             &params));
}

bool refuses(const CUDA_MEMSET_NODE_PARAMS& params, CUcontext context) noexcept {
  CUgraph handle = nullptr;
  call<"cuGraphCreate", PFN_cuGraphCreate_v10000>(&handle, 0U);
  const OwnedGraph graph(handle);
  CUgraphNode node = nullptr;
  return graph && call<"cuGraphAddMemsetNode", PFN_cuGraphAddMemsetNode_v10000>(
                      &node, graph.get(), nullptr, std::size_t{0}, &params, context)
                          .code == CUDA_ERROR_INVALID_VALUE;
}

void copy_attributes(CUgraphNode to, CUgraphNode from) {
  check(call<"cuGraphKernelNodeCopyAttributes", PFN_cuGraphKernelNodeCopyAttributes_v11000>(to, from));
}

std::string kernel_name(const CUDA_KERNEL_NODE_PARAMS_v2& params) {
  const char* name = nullptr;
  check(params.func != nullptr ? call<"cuFuncGetName", PFN_cuFuncGetName_v12030>(&name, params.func)
                               : call<"cuKernelGetName", PFN_cuKernelGetName_v12030>(&name, params.kern));
  return name == nullptr ? "" : name;
}

CUkernel as_kernel(CUfunction handle) {
  const char* name = nullptr;
  return call<"cuFuncGetName", PFN_cuFuncGetName_v12030>(&name, handle).ok()
             ? nullptr
             : reinterpret_cast<CUkernel>(handle);
}

CUfunction function_of(CUkernel kernel) {
  CUfunction function = nullptr;
  check(call<"cuKernelGetFunction", PFN_cuKernelGetFunction_v12000>(&function, kernel));
  return function;
}

CUmodule module_of(CUfunction function) {
  CUmodule module = nullptr;
  check(call<"cuFuncGetModule", PFN_cuFuncGetModule_v11000>(&module, function));
  return module;
}

unsigned kernel_count(CUmodule module) {
  unsigned count = 0;
  check(call<"cuModuleGetFunctionCount", PFN_cuModuleGetFunctionCount_v12040>(&count, module));
  return count;
}

unsigned kernel_count(CUlibrary library) {
  unsigned count = 0;
  check(call<"cuLibraryGetKernelCount", PFN_cuLibraryGetKernelCount_v12040>(&count, library));
  return count;
}

bool has_kernel(CUlibrary library, const std::string& name) noexcept {
  CUkernel kernel = nullptr;
  return call<"cuLibraryGetKernel", PFN_cuLibraryGetKernel_v12000>(&kernel, library, name.c_str()).ok();
}

CUkernel load_kernel(const char* ptx, const char* name) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  check(call<"cuLibraryLoadData", PFN_cuLibraryLoadData_v12000>(&library, ptx, nullptr, nullptr, 0U, nullptr,
                                                                nullptr, 0U));
  check(call<"cuLibraryGetKernel", PFN_cuLibraryGetKernel_v12000>(&kernel, library, name));
  return kernel;
}

std::optional<int> try_ptx_version(CUfunction function) {
  int result = 0;
  const bool known = call<"cuFuncGetAttribute", PFN_cuFuncGetAttribute_v2020>(
                         &result, CU_FUNC_ATTRIBUTE_PTX_VERSION, function)
                         .ok();
  return known && result != 0 ? std::optional(result) : std::nullopt;
}

ArgumentLayout argument_layout(const CUDA_KERNEL_NODE_PARAMS_v2& params) {
  ArgumentLayout layout;
  while (true) {
    std::size_t offset = 0;
    std::size_t size = 0;
    const Status status = params.func != nullptr
                              ? call<"cuFuncGetParamInfo", PFN_cuFuncGetParamInfo_v12040>(
                                    params.func, layout.size(), &offset, &size)
                              : call<"cuKernelGetParamInfo", PFN_cuKernelGetParamInfo_v12040>(
                                    params.kern, layout.size(), &offset, &size);
    if (status.code == CUDA_ERROR_INVALID_VALUE) {  // the only way to learn that there are no more
      return layout;
    }
    check(status);
    layout.emplace_back(offset, size);
  }
}

PointerInfo pointer_info(CUdeviceptr pointer) {
  PointerInfo info;
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                           CU_POINTER_ATTRIBUTE_IS_MANAGED,  CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                           CU_POINTER_ATTRIBUTE_RANGE_SIZE,  CU_POINTER_ATTRIBUTE_CONTEXT};
  std::array<void*, attributes.size()> results = {&info.memory_type, &info.device,
                                                  &info.managed,     &info.start,
                                                  &info.size,        static_cast<void*>(&info.context)};
  check(call<"cuPointerGetAttributes", PFN_cuPointerGetAttributes_v7000>(
      static_cast<unsigned>(attributes.size()), attributes.data(), results.data(), pointer));
  return info;
}

std::optional<std::pair<CUdeviceptr, std::size_t>> try_allocation_of(CUdeviceptr pointer) {
  std::pair<CUdeviceptr, std::size_t> range;
  const bool known =
      call<"cuMemGetAddressRange_v2", PFN_cuMemGetAddressRange_v3020>(&range.first, &range.second, pointer)
          .ok();
  return known ? std::optional(range) : std::nullopt;
}

OwnedStream create_stream() {
  CUstream result = nullptr;
  check(call<"cuStreamCreate", PFN_cuStreamCreate_v2000>(&result, unsigned{CU_STREAM_NON_BLOCKING}));
  return OwnedStream(result);
}

OwnedExecutable instantiate(CUgraph graph, cuuint64_t flags) {
  CUgraphExec result = nullptr;
  check(call<"cuGraphInstantiateWithFlags", PFN_cuGraphInstantiateWithFlags_v11040>(&result, graph, flags));
  return OwnedExecutable(result);
}

void launch(CUgraphExec executable, CUstream stream) {
  check(call<"cuGraphLaunch", PFN_cuGraphLaunch_v10000>(executable, stream));
}

void copy(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  check(call<"cuMemcpyAsync", PFN_cuMemcpyAsync_v4000>(to, from, size, stream));
}

void zero(CUdeviceptr start, std::size_t size, CUstream stream) {
  check(
      call<"cuMemsetD8Async", PFN_cuMemsetD8Async_v3020>(start, static_cast<unsigned char>(0), size, stream));
}

void synchronize(CUstream stream) {
  check(call<"cuStreamSynchronize", PFN_cuStreamSynchronize_v2000>(stream));
}

void synchronize_context() { check(call<"cuCtxSynchronize", PFN_cuCtxSynchronize_v2000>()); }

}  // namespace inlane::driver
