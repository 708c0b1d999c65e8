// Every call that inlane itself makes to the driver. Functions throw driver::Error, except those named try_*.
#pragma once

#include <boost/container/small_vector.hpp>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "plugin/driver/cuda.hpp"

namespace inlane::driver {

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, CUresult code = CUDA_ERROR_UNKNOWN)
      : std::runtime_error(message), code_(code) {}

  [[nodiscard]] CUresult code() const { return code_; }

 private:
  CUresult code_;
};

struct Destroyer {
  void operator()(CUgraphExec executable) const noexcept;
  void operator()(CUstream stream) const noexcept;
  void operator()(CUevent event) const noexcept;
  void operator()(CUgraph graph) const noexcept;
};
using OwnedGraph = std::unique_ptr<CUgraph_st, Destroyer>;
using OwnedExecutable = std::unique_ptr<CUgraphExec_st, Destroyer>;
using OwnedEvent = std::unique_ptr<CUevent_st, Destroyer>;
using OwnedStream = std::unique_ptr<CUstream_st, Destroyer>;

class DeviceMemory {
 public:
  explicit DeviceMemory(std::size_t size);
  ~DeviceMemory();
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  [[nodiscard]] CUdeviceptr start() const { return start_; }

 private:
  CUdeviceptr start_ = 0;
};

// Makes a context current for its lifetime. Null leaves the current one.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_ = false;
};

// While it lives, no call of this thread invalidates a capture for being unsafe during one.
class RelaxedScope {
 public:
  RelaxedScope();
  ~RelaxedScope();
  RelaxedScope(const RelaxedScope&) = delete;
  RelaxedScope& operator=(const RelaxedScope&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Such as "error 1 (CUDA_ERROR_INVALID_VALUE)".
std::string describe(CUresult status);

CUcontext current_context();
// Unlike a handle, an id is never used again. Null is the current context.
std::optional<std::uint64_t> try_context_id(CUcontext context) noexcept;
int version();
int device_count();
CUdevice device_of(CUcontext context);
std::string current_device_name();
std::optional<std::string> try_current_device_name();

using Frontier = boost::container::small_vector<CUgraphNode, 2>;

struct CaptureInfo {
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  Frontier frontier;
};
// Returns nothing unless the stream is in a capture that is still valid.
std::optional<CaptureInfo> try_capture_info(CUstream stream);

struct CaptureState {
  // Work on the legacy stream would end any capture on a blocking stream.
  enum class Status : std::uint8_t { kOutside, kInside, kInvalid, kWouldEndOne, kUnknown };
  Status status = Status::kOutside;
  cuuint64_t id = 0;
};
CaptureState try_capture_state(CUstream stream) noexcept;

CUcontext context_of(CUstream stream);
// Makes what is sent to `later` from now on wait for what has been sent to `earlier`.
void wait_for(CUstream earlier, CUstream later);
int priority_of(CUstream stream);

OwnedEvent create_timer();
void record(CUevent event, CUstream stream);
void wait_for_event(CUstream stream, CUevent event);
bool has_finished(CUevent event);
double microseconds_between(CUevent start, CUevent end);

struct Parent {
  CUgraphNode node = nullptr;
  CUgraphEdgeData data{};
  bool operator==(const Parent& other) const;
};

using Parents = boost::container::small_vector<Parent, 2>;

struct Arc {
  Parent parent;
  CUgraphNode child = nullptr;
  bool operator==(const Arc&) const = default;
};

std::vector<CUgraphNode> nodes(CUgraph graph);  // in creation order
std::vector<CUgraphNode> first_nodes(CUgraph graph, std::size_t most);
std::size_t node_count(CUgraph graph);
Parents parents(CUgraphNode node);
CUgraphNodeType type(CUgraphNode node);
OwnedGraph create_graph();
OwnedGraph clone(CUgraph graph);
CUgraphNode find_in_clone(CUgraphNode node, CUgraph clone);
void add_edges(CUgraph graph, std::span<const Arc> arcs);
void remove_edges(CUgraph graph, std::span<const Arc> arcs);
void try_release(CUgraph graph, CUuserObject object, unsigned count) noexcept;
void destroy_node(CUgraphNode node);

// Pointers in the result belong to the node.
CUDA_KERNEL_NODE_PARAMS_v2 kernel_params(CUgraphNode node);
CUDA_MEMCPY3D memcpy_params(CUgraphNode node);
CUDA_MEMSET_NODE_PARAMS memset_params(CUgraphNode node);
CUDA_MEM_ALLOC_NODE_PARAMS alloc_params(CUgraphNode node);
CUgraph child_graph(CUgraphNode node);
CUevent waited_event(CUgraphNode node);
CUevent recorded_event(CUgraphNode node);
std::optional<CUlaunchAttributeValue> try_attribute(CUgraphNode node, CUlaunchAttributeID id);

// Each adds a node with no edges.
CUgraphNode add_kernel(CUgraph graph, const CUDA_KERNEL_NODE_PARAMS_v2& params);
CUgraphNode add_memcpy(CUgraph graph, const CUDA_MEMCPY3D& params, CUcontext context);
CUgraphNode add_memset(CUgraph graph, const CUDA_MEMSET_NODE_PARAMS& params, CUcontext context);
CUgraphNode add_empty(CUgraph graph);
CUgraphNode add_event_wait(CUgraph graph, CUevent event);
CUgraphNode add_event_record(CUgraph graph, CUevent event);
void set_attribute(CUgraphNode node, CUlaunchAttributeID id, const CUlaunchAttributeValue& value);
int priority_of(CUgraphNode kernel);
// Returns false if the driver takes no priority for this kernel.
bool set_priority(CUgraphNode kernel, int priority);
void set_enabled(CUgraphExec executable, CUgraphNode node, bool enabled);
void set_kernel(CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2& params);
// True if the driver says that no node can have these parameters.
bool refuses(const CUDA_MEMSET_NODE_PARAMS& params, CUcontext context) noexcept;
void copy_attributes(CUgraphNode to, CUgraphNode from);

std::string kernel_name(const CUDA_KERNEL_NODE_PARAMS_v2& params);
// The offset and the size of each.
using ArgumentLayout = std::vector<std::pair<std::size_t, std::size_t>>;
ArgumentLayout argument_layout(const CUDA_KERNEL_NODE_PARAMS_v2& params);
// Returns the CUkernel that was passed as a function, or null for a real function.
CUkernel as_kernel(CUfunction handle);
CUfunction function_of(CUkernel kernel);  // in the current context
CUmodule module_of(CUfunction function);
unsigned kernel_count(CUmodule module);
unsigned kernel_count(CUlibrary library);
bool has_kernel(CUlibrary library, const std::string& name) noexcept;
// Loads the code for all contexts, and for good.
CUkernel load_kernel(const char* ptx, const char* name);
// 90 for a function that was built for sm_90.
std::optional<int> try_ptx_version(CUfunction function);

struct PointerInfo {
  unsigned memory_type = 0;  // a CUmemorytype, or 0 for memory that the driver does not know
  int device = -1;
  unsigned managed = 0;
  CUdeviceptr start = 0;  // of its allocation
  std::size_t size = 0;
  CUcontext context = nullptr;  // null for memory that belongs to none, such as a pool's
};
PointerInfo pointer_info(CUdeviceptr pointer);
// The start and size of what is mapped there. For virtual memory, the above gives the whole reserved range.
std::optional<std::pair<CUdeviceptr, std::size_t>> try_allocation_of(CUdeviceptr pointer);

OwnedStream create_stream();
OwnedExecutable instantiate(CUgraph graph, cuuint64_t flags = 0);
void launch(CUgraphExec executable, CUstream stream);
void copy(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream);
void zero(CUdeviceptr start, std::size_t size, CUstream stream);
void synchronize(CUstream stream);
void synchronize_context();

}  // namespace inlane::driver
