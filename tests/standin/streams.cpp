// Streams, events and stream capture.
#include <cstring>

#include "tests/standin/objects.hpp"

using namespace standin;

namespace {

thread_local CUstreamCaptureMode t_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUstream new_stream(unsigned flags, int priority) {
  CUcontext context = current_context();
  CUstream stream = pool<CUstream_st>().create();
  stream->id = take_stream_ids(1);
  stream->context = context;
  stream->priority = priority;
  stream->blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
  return stream;
}

bool is_legacy(CUstream handle, bool per_thread) {
  return handle == CU_STREAM_LEGACY || (handle == nullptr && !per_thread);
}

CUstream_st& resolve(CUstream handle, bool per_thread) {
  thread_local CUstream own = nullptr;
  if (is_legacy(handle, per_thread)) {
    return legacy_stream();
  }
  if (handle == nullptr || handle == CU_STREAM_PER_THREAD) {
    own = own == nullptr ? new_stream(0, 0) : own;
    return *own;
  }
  return live(handle, CUDA_ERROR_INVALID_HANDLE);
}

void break_capture(Capture& capture, CUresult status) {
  capture.invalid = true;
  require(false, status);
}

void require_valid(const Capture& capture) {
  require(!capture.invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

void extend(Parents& frontier, const Parents& more) {
  for (const Parent& parent : more) {
    if (std::ranges::find(frontier, parent.node, &Parent::node) == frontier.end()) {
      frontier.push_back(parent);
    }
  }
}

// The capture that work on the stream would implicitly wait for.
Capture* capture_in_the_way(const CUstream_st& stream) {
  for (CUstream other : pool<CUstream_st>().live()) {
    if (&stream == &legacy_stream() && other->blocking && other->capture != nullptr) {
      return other->capture.get();
    }
  }
  return nullptr;
}

// The work goes to the graph's next node, which must have the edges that a capture would give it.
CUgraphNode recapture(const CUstream_st& stream, const Work& work) {
  Capture& capture = *stream.capture;
  const std::vector<CUgraphNode>& nodes = capture.graph->nodes;
  const std::size_t next = capture.nodes.size();
  if (next == nodes.size() ||
      !std::ranges::equal(nodes[next]->parents, stream.frontier, {}, &Parent::node, &Parent::node)) {
    break_capture(capture, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
  nodes[next]->work = work;
  return nodes[next];
}

void submit(CUstream_st& stream, const Work& work) {
  if (Capture* capture = capture_in_the_way(stream)) {
    break_capture(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  if (stream.capture == nullptr) {
    enqueue(stream, work);
    return;
  }
  require_valid(*stream.capture);
  CUgraphNode node = stream.capture->recaptures ? recapture(stream, work)
                                                : add_node(stream.capture->graph, work, stream.frontier);
  stream.capture->nodes.insert(node);
  stream.frontier = {{node, {}}};
}

void begin(CUstream handle, bool per_thread, CUstreamCaptureMode mode, CUgraph graph = nullptr,
           Parents frontier = {}) {
  static cuuint64_t captures = 0;
  require(!is_legacy(handle, per_thread), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CUstream_st& stream = resolve(handle, per_thread);
  require(stream.capture == nullptr, CUDA_ERROR_ILLEGAL_STATE);
  stream.capture = std::make_shared<Capture>();
  stream.capture->id = ++captures;
  stream.capture->origin = &stream;
  stream.capture->graph = graph == nullptr ? pool<CUgraph_st>().create() : graph;
  stream.capture->owns_graph = graph == nullptr;
  stream.capture->mode = mode;
  stream.capture->thread = std::this_thread::get_id();
  stream.frontier = std::move(frontier);
}

void end(CUstream_st& origin, CUgraph* graph) {
  const std::shared_ptr<Capture> capture = origin.capture;
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (capture->origin != &origin) {
    break_capture(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  }
  const bool joined = std::ranges::all_of(sinks_of(*capture->graph), [&](CUgraphNode sink) {
    return !capture->nodes.contains(sink) || std::ranges::count(origin.frontier, sink, &Parent::node) > 0;
  });
  // The sinks take the order of the final frontier.
  std::vector<CUgraphNode> sinks = sinks_of(*capture->graph);
  std::vector<CUgraphNode> last;
  for (const Parent& parent : origin.frontier) {
    if (std::erase(sinks, parent.node) > 0) {
      last.push_back(parent.node);
    }
  }
  auto next = last.begin();
  for (CUgraphNode& slot : capture->graph->slots) {
    slot = std::ranges::count(last, slot) > 0 ? *next++ : slot;
  }
  capture->over = true;
  for (CUstream stream : pool<CUstream_st>().live()) {
    if (stream->capture == capture) {
      stream->capture = nullptr;
      stream->frontier.clear();
    }
  }
  const bool failed = capture->invalid || !joined;
  if (graph != nullptr) {
    *graph = failed ? nullptr : capture->graph;
  }
  if (failed && capture->owns_graph) {
    destroy_graph(capture->graph);
  }
  require_valid(*capture);
  require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

void record(CUevent event, CUstream_st& stream, unsigned flags) {
  if ((flags & CU_EVENT_RECORD_EXTERNAL) != 0) {
    submit(stream, event_work(CU_GRAPH_NODE_TYPE_EVENT_RECORD, event));
    return;
  }
  if (stream.capture != nullptr) {
    require_valid(*stream.capture);
  } else {
    submit(stream, plain_work(CU_GRAPH_NODE_TYPE_EMPTY));
  }
  live(event, CUDA_ERROR_INVALID_HANDLE) = {true,        stream.capture,     stream.frontier,
                                            stream.last, stream.last_launch, time_now()};
}

void wait(CUstream_st& stream, CUevent handle, unsigned flags) {
  const CUevent_st& event = live(handle, CUDA_ERROR_INVALID_HANDLE);
  if ((flags & CU_EVENT_WAIT_EXTERNAL) != 0) {
    submit(stream, event_work(CU_GRAPH_NODE_TYPE_WAIT_EVENT, handle));
  } else if (event.capture != nullptr) {
    require(!event.capture->over);
    require_valid(*event.capture);
    if (stream.capture != nullptr && stream.capture != event.capture) {
      event.capture->invalid = true;
      break_capture(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    }
    stream.capture = event.capture;
    extend(stream.frontier, event.frontier);
  } else if (stream.capture != nullptr && event.recorded) {
    break_capture(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  } else if (stream.capture == nullptr) {
    enqueue(stream, plain_work(CU_GRAPH_NODE_TYPE_EMPTY), event.task);
    stream.last_launch = std::max(stream.last_launch, event.last_launch);
  }
}

void set_dependencies(CUstream_st& stream, const Parents& parents, unsigned flags) {
  require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) {
    stream.frontier.clear();
  }
  extend(stream.frontier, parents);
}

void launch(const CUlaunchConfig& config, bool per_thread, CUfunction function, void** arguments,
            void** extra) {
  CUstream_st& stream = resolve(config.hStream, per_thread);
  if (config.blockDimX > 1024 && stream.capture != nullptr) {
    break_capture(*stream.capture, CUDA_ERROR_INVALID_VALUE);
  }
  Work work =
      kernel_work(CUDA_KERNEL_NODE_PARAMS_v1{function, config.gridDimX, config.gridDimY, config.gridDimZ,
                                             config.blockDimX, config.blockDimY, config.blockDimZ,
                                             config.sharedMemBytes, arguments, extra},
                  stream.context);
  work.attributes[CU_LAUNCH_ATTRIBUTE_PRIORITY].priority = stream.priority;
  for (unsigned i = 0; i < config.numAttrs; ++i) {
    if (config.attrs[i].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      work.attributes[config.attrs[i].id] = config.attrs[i].value;
      continue;
    }
    for (Parent& parent : stream.frontier) {
      if (config.attrs[i].value.programmaticStreamSerializationAllowed != 0 &&
          parent.node->work.params.type == CU_GRAPH_NODE_TYPE_KERNEL) {
        parent.data = {CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, {}};
      }
    }
  }
  submit(stream, work);
}

void copy(CUstream_st& stream, CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  CUDA_MEMCPY3D params{};
  params.srcMemoryType = params.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  params.srcDevice = from;
  params.dstDevice = to;
  params.WidthInBytes = size;
  params.Height = params.Depth = 1;
  submit(stream, memcpy_work(params, current_context()));
}

void fill(CUstream_st& stream, CUdeviceptr to, unsigned value, unsigned element_size, std::size_t count) {
  require(to % element_size == 0);
  submit(stream, memset_work({to, 0, value, element_size, count, 1}, current_context()));
}

void call_host(CUstream_st& stream, CUhostFn function, void* data) {
  Work work = plain_work(CU_GRAPH_NODE_TYPE_HOST);
  work.params.host.fn = function;
  work.params.host.userData = data;
  submit(stream, work);
}

void allocate(CUstream_st& stream, CUdeviceptr* pointer, std::size_t size) {
  cuMemAddressReserve(pointer, size, 0, 0, 0);
  cuMemMap(*pointer, size, 0, 0, 0);
  Work work = plain_work(CU_GRAPH_NODE_TYPE_MEM_ALLOC);
  work.params.alloc.bytesize = size;
  submit(stream, work);
}

void describe(CUstream_st& stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
              const CUgraphNode** nodes, const CUgraphEdgeData** data, size_t* count) {
  if (stream.capture == nullptr || stream.capture->invalid) {
    *status =
        stream.capture == nullptr ? CU_STREAM_CAPTURE_STATUS_NONE : CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return;
  }
  *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  *id = stream.capture->id;
  if (graph == nullptr) {
    return;
  }
  stream.reported_nodes.clear();
  stream.reported_data.clear();
  for (const Parent& parent : stream.frontier) {
    stream.reported_nodes.push_back(parent.node);
    stream.reported_data.push_back(parent.data);
  }
  *graph = stream.capture->graph;
  *nodes = stream.reported_nodes.data();
  *data = stream.reported_data.data();
  *count = stream.frontier.size();
}

void is_capturing(CUstream_st& stream, CUstreamCaptureStatus* status) {
  require(capture_in_the_way(stream) == nullptr, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  cuuint64_t id = 0;
  describe(stream, status, &id, nullptr, nullptr, nullptr, nullptr);
}

void synchronize(CUstream_st& stream) {
  if (stream.capture != nullptr) {
    break_capture(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  forbid_during_capture();
  drain();
  finish_launches();
}

}  // namespace

CUstream_st& standin::stream_named(CUstream handle, bool per_thread) { return resolve(handle, per_thread); }

unsigned long long standin::take_stream_ids(std::size_t count) {
  static unsigned long long last = 0;
  return last += count;
}

void standin::forbid_during_capture(bool in_every_mode) {
  if (t_mode == CU_STREAM_CAPTURE_MODE_RELAXED && !in_every_mode) {
    return;
  }
  for (CUstream stream : pool<CUstream_st>().live()) {
    Capture* capture = stream->capture.get();
    if (capture != nullptr && (in_every_mode || capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
                               (capture->mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL &&
                                capture->thread == std::this_thread::get_id()))) {
      break_capture(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
  }
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return api([&] { std::swap(*mode, t_mode); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return api([&] { *stream = new_stream(flags, 0); });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return api([&] { *stream = new_stream(flags, priority); });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return api([&] { pool<CUstream_st>().destroy(&live(stream, CUDA_ERROR_INVALID_HANDLE)); });
}

CUresult cuStreamDestroy(CUstream stream) { return cuStreamDestroy_v2(stream); }

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return api([&] {
    *event = pool<CUevent_st>().create();
    if ((flags & CU_EVENT_DISABLE_TIMING) == 0) {
      start_clock();
    }
  });
}

CUresult cuEventQuery(CUevent event) {
  return api([&] {
    forbid_during_capture();
    drain();
    require(has_finished(live(event, CUDA_ERROR_INVALID_HANDLE)), CUDA_ERROR_NOT_READY);
  });
}

CUresult cuEventSynchronize(CUevent /*event*/) {
  return api([] { synchronize(legacy_stream()); });
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) {
  return api([&] { fill(legacy_stream(), to, value, 4, count); });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return api([&] { pool<CUevent_st>().destroy(&live(event, CUDA_ERROR_INVALID_HANDLE)); });
}

// clang-format off
#define STREAM resolve(stream, per_thread)
STANDIN_WITH_PTSZ(cuStreamGetId, (CUstream stream, unsigned long long* id), *id = STREAM.id)
STANDIN_WITH_PTSZ(cuStreamGetCtx, (CUstream stream, CUcontext* context), *context = STREAM.context)
STANDIN_WITH_PTSZ(cuStreamGetPriority, (CUstream stream, int* priority), *priority = STREAM.priority)
STANDIN_WITH_PTSZ(cuStreamSynchronize, (CUstream stream), synchronize(STREAM))
STANDIN_WITH_PTSZ(cuStreamBeginCapture, (CUstream stream), begin(stream, per_thread, CU_STREAM_CAPTURE_MODE_GLOBAL))
STANDIN_WITH_PTSZ(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), begin(stream, per_thread, mode))
STANDIN_WITH_PTSZ(cuStreamBeginCaptureToGraph,
                  (CUstream stream, CUgraph graph, const CUgraphNode* nodes, const CUgraphEdgeData* data, size_t count,
                   CUstreamCaptureMode mode),
                  begin(stream, per_thread, mode, &live(graph), parents_from(nodes, data, count)))
#if CUDA_VERSION >= 13030
STANDIN_WITH_PTSZ(cuStreamBeginRecaptureToGraph,
                  (CUstream stream, CUstreamCaptureMode mode, CUgraph graph, CUgraphRecaptureCallback, void*),
                  begin(stream, per_thread, mode, &live(graph)), STREAM.capture->recaptures = true)
#endif
STANDIN_WITH_PTSZ(cuStreamEndCapture, (CUstream stream, CUgraph* graph), end(STREAM, graph))
STANDIN_WITH_PTSZ(cuStreamGetCaptureInfo_v3,
                  (CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                   const CUgraphNode** nodes, const CUgraphEdgeData** data, size_t* count),
                  describe(STREAM, status, id, graph, nodes, data, count))
STANDIN_WITH_PTSZ(cuStreamUpdateCaptureDependencies, (CUstream stream, CUgraphNode* nodes, size_t count, unsigned flags),
                  set_dependencies(STREAM, parents_from(nodes, nullptr, count), flags))
STANDIN_WITH_PTSZ(cuStreamUpdateCaptureDependencies_v2,
                  (CUstream stream, CUgraphNode* nodes, const CUgraphEdgeData* data, size_t count, unsigned flags),
                  set_dependencies(STREAM, parents_from(nodes, data, count), flags))
STANDIN_WITH_PTSZ(cuEventRecord, (CUevent event, CUstream stream), record(event, STREAM, 0))
STANDIN_WITH_PTSZ(cuEventRecordWithFlags, (CUevent event, CUstream stream, unsigned flags), record(event, STREAM, flags))
STANDIN_WITH_PTSZ(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), wait(STREAM, event, flags))
STANDIN_WITH_PTSZ(cuLaunchKernel,
                  (CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, CUstream stream, void** arguments, void** extra),
                  launch({gx, gy, gz, bx, by, bz, shared, stream, nullptr, 0}, per_thread, function, arguments, extra))
STANDIN_WITH_PTSZ(cuLaunchKernelEx, (const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra),
                  launch(*config, per_thread, function, arguments, extra))
STANDIN_WITH_PTSZ(cuLaunchHostFunc, (CUstream stream, CUhostFn function, void* data), call_host(STREAM, function, data))
STANDIN_WITH_PTSZ(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream),
                  copy(STREAM, to, from, size))
STANDIN_WITH_PTSZ(cuMemsetD32Async, (CUdeviceptr to, unsigned value, size_t count, CUstream stream),
                  fill(STREAM, to, value, 4, count))
STANDIN_WITH_PTSZ(cuMemsetD8Async, (CUdeviceptr to, unsigned char value, size_t count, CUstream stream),
                  fill(STREAM, to, value, 1, count))
STANDIN_WITH_PTSZ(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus* status), is_capturing(STREAM, status))
STANDIN_WITH_PTSZ(cuMemAllocAsync, (CUdeviceptr* pointer, size_t size, CUstream stream), allocate(STREAM, pointer, size))
STANDIN_WITH_PTSZ(cuMemFreeAsync, (CUdeviceptr, CUstream stream), submit(STREAM, plain_work(CU_GRAPH_NODE_TYPE_MEM_FREE)))
// clang-format on
