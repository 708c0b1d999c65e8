// A stand-in for libcuda.so.1, so that tests can preload inlane into real processes without a GPU.
//
// It is a test double and proves nothing about a GPU: tests/conformance keeps it in step with the real
// driver. Work runs on the CPU, and every kernel, whatever its name, does what mix.ptx
// does. The exception is inlane's own fill.
//
// STANDIN_DEVICES sets the device count, STANDIN_VERSION the driver version, and STANDIN_FAIL=SYMBOL:N makes
// the Nth call of a function fail. lookup.cpp has a second way to inject failures. STANDIN_NO_PRIORITY names
// a kernel that takes no priority, and clock.cpp has the settings of time.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

// This declares every version of every function, so the compiler checks each export's signature.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(bugprone-reserved-identifier)
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

struct CUctx_st {
  unsigned long long id = 0;
  int device = 0;
};

struct CUfunc_st {
  std::string name;
  int target = 0;
  bool fills = false;
  CUmodule module = nullptr;
  std::size_t parameters = 5;
  CUfunction function = nullptr;  // only in a library's kernel, which has a handle of its own
};

struct CUmod_st {
  std::string text;
  std::map<std::string, CUfunc_st> functions;
  std::map<std::string, CUfunc_st> kernels;
};

struct CUuserObject_st {
  std::shared_ptr<void> program_reference;
  void* pointer = nullptr;
};

namespace standin {

struct Parent {
  CUgraphNode node = nullptr;
  CUgraphEdgeData data{};
};
using Parents = std::vector<Parent>;

inline bool same_data(const CUgraphEdgeData& a, const CUgraphEdgeData& b) {
  return std::memcmp(&a, &b, sizeof a) == 0;
}

struct MixArguments {
  std::uint32_t* out = nullptr;
  const std::uint32_t* a = nullptr;
  const std::uint32_t* b = nullptr;
  std::uint32_t salt = 0;
  std::uint32_t cycles = 0;
};

struct Work {
  CUgraphNodeParams params{};
  MixArguments arguments;
  std::map<CUlaunchAttributeID, CUlaunchAttributeValue> attributes;
};

struct Task;

struct Capture {
  cuuint64_t id = 0;
  CUstream origin = nullptr;
  CUgraph graph = nullptr;
  bool owns_graph = true;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread;
  bool invalid = false;
  bool over = false;
  std::set<CUgraphNode> nodes;
  bool recaptures = false;
};

}  // namespace standin

struct CUgraphNode_st {
  std::uint64_t serial = 0;
  std::uint64_t cloned_from = 0;
  CUgraph graph = nullptr;
  standin::Work work;
  standin::Parents parents;
  std::array<void*, 7> argument_pointers{};
};

struct CUgraph_st {
  std::vector<CUgraphNode> nodes;
  std::vector<CUgraphNode> slots;  // the same nodes, but the last one fills the gap of one that is destroyed
  bool embedded = false;
  std::vector<std::shared_ptr<void>> user_objects;
};

struct CUgraphExec_st {
  CUgraph graph = nullptr;  // a private copy
  cuuint64_t flags = 0;
  std::set<CUgraphNode> disabled;
  std::uint64_t last_launch = 0;  // here and below: the latest graph launch that it is ordered behind
};

struct CUstream_st {
  unsigned long long id = 0;
  CUcontext context = nullptr;
  int priority = 0;
  bool blocking = false;
  std::shared_ptr<standin::Task> last;
  std::shared_ptr<standin::Capture> capture;
  standin::Parents frontier;
  std::vector<CUgraphNode> reported_nodes;
  std::vector<CUgraphEdgeData> reported_data;
  std::uint64_t last_launch = 0;
};

struct CUevent_st {
  bool recorded = false;
  std::shared_ptr<standin::Capture> capture;
  standin::Parents frontier;
  std::shared_ptr<standin::Task> task;
  std::uint64_t last_launch = 0;
  double microseconds = 0;
};

namespace standin {

// The handle freed last is the next one given out, which is the hardest case for anyone who remembers
// handles.
template <class T>
class Pool {
 public:
  T* create() {
    T* object = free_.empty() ? all_.emplace_back(std::make_unique<T>()).get() : free_.back();
    if (!free_.empty()) {
      free_.pop_back();
    }
    live_.insert(object);
    return object;
  }
  void destroy(T* object) {
    live_.erase(object);
    *object = T{};
    free_.push_back(object);
  }
  [[nodiscard]] const std::set<T*>& live() const { return live_; }

 private:
  std::vector<std::unique_ptr<T>> all_;
  std::vector<T*> free_;
  std::set<T*> live_;
};

template <class T>
Pool<T>& pool() {
  static auto* const kPool = new Pool<T>;  // never deleted, since exit handlers may still call
  return *kPool;
}

struct Failure {
  CUresult status;
};

inline void require(bool holds, CUresult status = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) {
    throw Failure{status};
  }
}

template <class T>
T& live(T* handle, CUresult status = CUDA_ERROR_INVALID_VALUE) {
  require(pool<T>().live().contains(handle), status);
  return *handle;
}

// What tests/standin_cupti is told of: each call, and the graph or the work that it launches.
using Observer = void (*)(const char* symbol, const CUgraph_st* graph, const Work* work);
void observe(const char* symbol, const CUgraph_st* graph = nullptr, const Work* work = nullptr);

std::recursive_mutex& big_lock();
void inject_failure(const char* symbol);
int setting(const char* name, int otherwise);

// Runs the body of the exported function that calls it.
template <class Body>
CUresult api(Body body, const char* symbol = __builtin_FUNCTION()) {
  const std::scoped_lock lock(big_lock());
  try {
    inject_failure(symbol);
    body();
    observe(symbol);
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    return failure.status;
  }
}

// devices.cpp
CUcontext current_context();

// work.cpp
Work work_from(const CUgraphNodeParams& params);
Work kernel_work(const CUDA_KERNEL_NODE_PARAMS_v1& params, CUcontext context = current_context());
Work kernel_work(const CUDA_KERNEL_NODE_PARAMS_v2& params, CUcontext context = current_context());
Work memcpy_work(const CUDA_MEMCPY3D& params, CUcontext context);
Work memset_work(const CUDA_MEMSET_NODE_PARAMS& params, CUcontext context);
Work event_work(CUgraphNodeType type, CUevent event);
Work plain_work(CUgraphNodeType type);
void perform(const Work& work);

void check_memset(const CUDA_MEMSET_NODE_PARAMS& params);  // in memory.cpp

// queue.cpp
CUstream_st& legacy_stream();
void enqueue(CUstream_st& stream, const Work& work, const std::shared_ptr<Task>& awaited = nullptr);
void drain();

// clock.cpp
void start_clock();
void time_launch(CUgraphExec_st& executable, CUstream_st& stream);
double time_now();
bool has_finished(const CUevent_st& event);
void finish_launches();

// streams.cpp
CUstream_st& stream_named(CUstream handle, bool per_thread);
unsigned long long take_stream_ids(std::size_t count);
void forbid_during_capture(bool in_every_mode = false);

// graphs.cpp
CUgraphNode add_node(CUgraph graph, const Work& work, const Parents& parents);
Parents parents_from(const CUgraphNode* nodes, const CUgraphEdgeData* data, std::size_t count);
CUgraph body_of(const CUgraphNode_st& node);
std::vector<CUgraphNode> sinks_of(const CUgraph_st& graph);
CUgraph copy_graph(const CUgraph_st& graph);
void destroy_graph(CUgraph graph);

}  // namespace standin

// Exports a function that takes a stream in both its forms. `body` sees which it is in `per_thread`.
#define STANDIN_WITH_PTSZ(name, parameters, ...)                              \
  CUresult name parameters {                                                  \
    [[maybe_unused]] const bool per_thread = false;                           \
    return standin::api([&] { __VA_ARGS__; });                                \
  }                                                                           \
  extern "C" [[gnu::visibility("default")]] CUresult name##_ptsz parameters { \
    [[maybe_unused]] const bool per_thread = true;                            \
    return standin::api([&] { __VA_ARGS__; });                                \
  }
