// A stand-in for libcupti.so.13, which traces the stand-in driver. It follows CUPTI's documents, and proves
// nothing about the real library.
//
// A kernel takes as many nanoseconds as its `cycles`, and starts when its parents have ended. Its record is
// incomplete until the real clock has passed that end. STANDIN_CUPTI_VERSION sets the API version, and
// STANDIN_CUPTI_FAIL names a function that fails.
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <string_view>
#include <utility>

#include "plugin/profiling/cupti_abi.hpp"
#include "tests/standin/objects.hpp"

using namespace inlane::cupti;

extern "C" std::atomic<standin::Observer> standin_observer;

namespace {

constexpr Result kNoMoreRecords = 12;
constexpr Result kNotInitialized = 15;

// Records are longer than the part that inlane knows.
union Record {
  std::array<std::uint64_t, 28> whole{};
  KernelRecord kernel;
  TransferRecord transfer;
  CallRecord call;
};

struct Buffer {
  std::uint8_t* start = nullptr;
  std::size_t size = 0;
  std::vector<std::pair<Record, std::uint64_t>> records;  // each with the time at which it is complete
};

struct Session {
  Callback subscriber = nullptr;
  void* own = nullptr;
  bool wants_calls = false;
  BufferRequested request = nullptr;
  BufferCompleted complete = nullptr;
  std::set<int> kinds;
  std::deque<Buffer> buffers;
  std::uint32_t correlation = 1;
  std::uint64_t last_call = 0;
  std::uint64_t gpu_free = 0;
  bool has_traced_a_graph = false;
  bool has_run_a_graph_untraced = false;  // after that
};

struct Library {
  std::recursive_mutex lock;
  Session session;
  int attachments = 0;
  bool is_in_callback = false;
};

Library& library() {
  static auto* const kLibrary = new Library;
  return *kLibrary;
}

std::uint64_t now() {
  return static_cast<std::uint64_t>(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
}

void add(Session& session, const Record& record, std::uint64_t complete_at) {
  if (!session.kinds.contains(record.call.kind)) {
    return;
  }
  if (session.buffers.empty() ||
      (session.buffers.back().records.size() + 1) * sizeof record > session.buffers.back().size) {
    Buffer& fresh = session.buffers.emplace_back();
    std::size_t most = 0;
    session.request(&fresh.start, &fresh.size, &most);
  }
  session.buffers.back().records.emplace_back(record, complete_at);
}

// Returns its end.
std::uint64_t run(Session& session, const standin::Work& work, std::uint64_t start, std::uint32_t lane,
                  std::uint64_t node) {
  const CUgraphNodeParams& params = work.params;
  Record record;
  const auto finish = [&](auto& fields, int kind, std::uint64_t nanoseconds) {
    fields.kind = kind;
    fields.start = start;
    fields.end = start + nanoseconds;
    fields.stream = lane;
    fields.correlation = session.correlation;
    fields.node = node;
    add(session, record, fields.end);
    session.gpu_free = std::max(session.gpu_free, fields.end);
    return fields.end;
  };
  if (params.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    record.kernel = {};
    record.kernel.name = params.kernel.func->name.c_str();
    std::memcpy(record.kernel.grid.data(), &params.kernel.gridDimX, sizeof record.kernel.grid);
    std::memcpy(record.kernel.block.data(), &params.kernel.blockDimX, sizeof record.kernel.block);
    return finish(record.kernel, kKernel, work.arguments.cycles);
  }
  if (const bool is_copy = params.type == CU_GRAPH_NODE_TYPE_MEMCPY;
      is_copy || params.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    record.transfer = {};
    record.transfer.bytes =
        is_copy ? params.memcpy.copyParams.WidthInBytes : params.memset.width * params.memset.elementSize;
    return finish(record.transfer, is_copy ? kMemcpy : kMemset, 1000);
  }
  return start;
}

// Captured nodes come after their parents. A node takes the lane of a parent that still ends one.
void run(Session& session, const CUgraph_st& graph, std::uint64_t start) {
  std::map<CUgraphNode, std::uint64_t> ends;
  std::vector<CUgraphNode> lanes;
  for (CUgraphNode node : graph.nodes) {
    std::uint64_t ready = start;
    std::size_t lane = lanes.size();
    for (const standin::Parent& parent : node->parents) {
      ready = std::max(ready, ends[parent.node]);
      lane = std::min(lane, static_cast<std::size_t>(std::ranges::find(lanes, parent.node) - lanes.begin()));
    }
    lanes.resize(std::max(lanes.size(), lane + 1));
    lanes[lane] = node;
    ends[node] = run(session, node->work, ready, static_cast<std::uint32_t>(lane + 10), node->serial + 1);
  }
}

void observe(const char* symbol, const CUgraph_st* graph, const standin::Work* work) {
  const std::scoped_lock lock(library().lock);
  Session& session = library().session;
  const std::uint64_t time = now();
  if (graph != nullptr) {
    const bool is_traced = session.kinds.contains(kKernel);
    session.has_run_a_graph_untraced |= session.has_traced_a_graph && !is_traced;
    session.has_traced_a_graph |= is_traced;
    run(session, *graph, std::max(time, session.gpu_free));
  } else if (work != nullptr) {
    run(session, *work, std::max(time, session.gpu_free), 7, 0);
  } else if (symbol != nullptr) {
    // The runtime's call starts before any hook of inlane's sees the driver's.
    for (const auto& [kind, start] :
         {std::pair(kDriverCall, time), std::pair(kRuntimeCall, session.last_call + 1)}) {
      Record record;
      record.call = {kind, 0, std::min(start, time), time, 0, 1, session.correlation, 0};
      add(session, record, 0);
    }
    ++session.correlation;
    session.last_call = time;
    for (const int site : {0, kCallExit}) {
      if (session.wants_calls) {
        library().is_in_callback = site == kCallExit;
        session.subscriber(session.own, kDriverDomain, 0, &site);
        library().is_in_callback = false;
      }
    }
  }
}

template <class Body>
Result attached(Body body, std::string_view name = __builtin_FUNCTION()) {
  const std::scoped_lock lock(library().lock);
  if (const char* failing = std::getenv("STANDIN_CUPTI_FAIL"); failing != nullptr && name == failing) {
    return kNotInitialized;
  }
  if (standin_observer.exchange(observe) == nullptr) {
    ++library().attachments;
    library().session.last_call = now();
  }
  body(library().session);
  return kSuccess;
}

void deliver(Session& session, bool is_forced) {
  const std::uint64_t time = now();
  const auto is_complete = [&](const auto& entry) { return entry.second <= time; };
  while (!session.buffers.empty() &&
         (is_forced || std::ranges::all_of(session.buffers.front().records, is_complete))) {
    Buffer buffer = std::move(session.buffers.front());
    session.buffers.pop_front();
    std::size_t used = 0;
    for (auto& [record, complete_at] : buffer.records) {
      if (complete_at > time) {
        (record.call.kind == kKernel ? record.kernel.end : record.transfer.end) = 0;
      }
      std::memcpy(buffer.start + std::exchange(used, used + sizeof record), &record, sizeof record);
    }
    session.complete(nullptr, 0, buffer.start, buffer.size, used);
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Result cuptiGetVersion(std::uint32_t* version) {
  const char* given = std::getenv("STANDIN_CUPTI_VERSION");
  *version = given == nullptr ? 130001 : static_cast<std::uint32_t>(std::stoul(given));
  return kSuccess;
}

Result cuptiGetResultString(Result result, const char** text) {
  *text = result == kNotInitialized ? "CUPTI_ERROR_NOT_INITIALIZED" : "CUPTI_ERROR_UNKNOWN";
  return kSuccess;
}

Result cuptiGetTimestamp(std::uint64_t* time) {
  *time = now();
  return kSuccess;
}

Result cuptiSubscribe(void** subscriber, Callback callback, void* own) {
  bool is_taken = false;
  const Result result = attached([&](Session& session) {
    is_taken = session.subscriber != nullptr;
    if (!is_taken) {
      session.subscriber = callback;
      session.own = own;
      *subscriber = &session;
    }
  });
  return is_taken ? kOtherSubscriber : result;
}

Result cuptiUnsubscribe(void* /*subscriber*/) {
  return attached([](Session& session) {
    session.subscriber = nullptr;
    session.wants_calls = false;
  });
}

Result cuptiEnableDomain(std::uint32_t enable, void* /*subscriber*/, int domain) {
  return attached([&](Session& session) { session.wants_calls = enable != 0 && domain == kDriverDomain; });
}

Result cuptiActivityRegisterCallbacks(BufferRequested request, BufferCompleted complete) {
  return attached([&](Session& session) {
    session.request = request;
    session.complete = complete;
  });
}

Result cuptiActivityEnable(int kind) {
  return attached([&](Session& session) { session.kinds.insert(kind); });
}

Result cuptiActivityDisable(int kind) {
  return attached([&](Session& session) { session.kinds.erase(kind); });
}

Result cuptiActivityFlushAll(std::uint32_t flag) {
  return attached([&](Session& session) { deliver(session, flag == kForcedFlush); });
}

Result cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t used, std::uint8_t** record) {
  *record = *record == nullptr ? buffer : *record + sizeof(Record);
  return *record < buffer + used ? kSuccess : kNoMoreRecords;
}

// It ends the process where the real one might crash it, or would ruin another profiler's trace.
Result cuptiFinalize() {
  return attached([](Session& session) {
    std::uint32_t version = 0;
    cuptiGetVersion(&version);
    if (!library().is_in_callback || version < kRelease12dot6 || session.has_run_a_graph_untraced ||
        session.subscriber != nullptr) {
      std::abort();
    }
    session = {};
    standin_observer = nullptr;
  });
}

// How often it was attached, whether it is now, the number of kinds that are traced, and whether it has a
// subscriber.
void standin_cupti_state(std::array<int, 4>* state) {
  const std::scoped_lock lock(library().lock);
  const Session& session = library().session;
  *state = {library().attachments, standin_observer == nullptr ? 0 : 1,
            static_cast<int>(session.kinds.size()), session.subscriber == nullptr ? 0 : 1};
}
}
#pragma GCC visibility pop
