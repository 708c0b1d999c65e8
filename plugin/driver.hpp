// Every call that inlane itself makes to the driver. Functions throw driver::Error, except those named try_*.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "plugin/cuda.hpp"

namespace inlane::driver {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct GraphDestroyer {
  void operator()(CUgraph graph) const noexcept;
};
using OwnedGraph = std::unique_ptr<CUgraph_st, GraphDestroyer>;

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

int version();
int device_count();
CUdevice device_of(CUcontext context);
std::optional<std::string> try_current_device_name();

struct CaptureInfo {
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  std::vector<CUgraphNode> frontier;
};
// Nothing unless the stream is in a capture that is still valid.
std::optional<CaptureInfo> try_capture_info(CUstream stream);
CUcontext context_of(CUstream stream);

struct Parent {
  CUgraphNode node = nullptr;
  CUgraphEdgeData data{};
  bool operator==(const Parent& other) const;
};

std::vector<CUgraphNode> nodes(CUgraph graph);  // in creation order
std::vector<Parent> parents(CUgraphNode node);
CUgraphNodeType type(CUgraphNode node);
OwnedGraph clone(CUgraph graph);
CUgraphNode find_in_clone(CUgraphNode node, CUgraph clone);
// One at a time: given several edges, driver 580 applies the data of the first to all.
void add_edge(CUgraph graph, const Parent& parent, CUgraphNode child);
void remove_edge(CUgraph graph, const Parent& parent, CUgraphNode child);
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
void copy_attributes(CUgraphNode to, CUgraphNode from);

std::string kernel_name(const CUDA_KERNEL_NODE_PARAMS_v2& params);
std::vector<std::size_t> argument_sizes(const CUDA_KERNEL_NODE_PARAMS_v2& params);

struct PointerInfo {
  unsigned memory_type = 0;  // a CUmemorytype, or 0 for memory that the driver does not know
  int device = -1;
  unsigned managed = 0;
  CUdeviceptr start = 0;  // of its allocation
  std::size_t size = 0;
};
PointerInfo pointer_info(CUdeviceptr pointer);

}  // namespace inlane::driver
