#include "plugin/capture_hooks.hpp"

#include <pthread.h>

#include <utility>

#include "plugin/graph_hooks.hpp"
#include "plugin/graph_reader.hpp"
#include "plugin/process.hpp"

namespace inlane {
namespace {

StreamKey key_of(CUstream stream) {
  return {reinterpret_cast<std::uintptr_t>(stream), stream == CU_STREAM_PER_THREAD ? pthread_self() : 0};
}

Frontier frontier_of(const driver::CaptureInfo& info) { return {info.frontier.begin(), info.frontier.end()}; }

Process* capturing_process() {
  Process* state = existing_process();
  return state != nullptr && state->capturing.load(std::memory_order_relaxed) ? state : nullptr;
}

// Calls `tell(recorder, stream, frontier)` if the stream is in a capture that is being recorded.
template <class Tell>
void with_recorder(Stream stream, Tell tell) noexcept {
  Process* state = capturing_process();
  if (state == nullptr || stream.handle == CU_STREAM_LEGACY) {  // the legacy stream cannot be captured
    return;
  }
  guarded([&] {
    const auto info = driver::try_capture_info(stream.handle);
    if (!info) {
      return;
    }
    CUcontext context = driver::context_of(stream.handle);
    state->captures.with([&](Captures& captures) {
      if (const auto found = captures.open.find(info->id); found != captures.open.end()) {
        found->second.recorder.uses_context(context);
        tell(found->second.recorder, key_of(stream.handle), frontier_of(*info));
      }
    });
  });
}

auto close_capture(Process& state, CUstream stream) {
  return state.captures.with([&](Captures& captures) {
    auto closed = captures.take_open(key_of(stream));
    state.capturing = !captures.open.empty();
    return closed;
  });
}

CaptureRecord finish(const OpenCapture& capture) {
  if (capture.into_new_graph && !capture.recorder.forked()) {
    const std::vector<CUgraphNode> nodes = driver::nodes(capture.graph);
    return capture.recorder.finish_unforked(Frontier(nodes.begin(), nodes.end()));
  }
  const Shape shape = read_shape(capture.graph);
  return capture.recorder.finish(shape.graph, shape.handles());
}

void keep(Process& state, const OpenCapture& capture) {
  FinishedCapture finished{capture.label, finish(capture)};
  state.captures.with([&](Captures& captures) {
    if (const auto earlier = captures.finished.find(capture.graph); earlier != captures.finished.end()) {
      earlier->second.record.append(finished.record);
    } else {
      captures.finished.emplace(capture.graph, std::move(finished));
    }
  });
}

}  // namespace

void note_capture_began(Stream stream, bool into_new_graph) noexcept {
  guarded([&] {
    Process& state = process();
    close_capture(state, stream.handle);  // one that ended unseen, with its context
    const auto info = driver::try_capture_info(stream.handle);
    if (!info) {
      return;
    }
    if (into_new_graph) {
      forget_graph(info->graph);
    }
    OpenCapture capture{
        info->graph, into_new_graph, thread_label(),
        Recorder(key_of(stream.handle), driver::context_of(stream.handle), frontier_of(*info))};
    state.captures.with([&](Captures& captures) {
      captures.open.emplace(info->id, std::move(capture));
      state.capturing = true;
    });
  });
}

void note_own_work(Stream stream) noexcept {
  with_recorder(stream,
                [](Recorder& recorder, StreamKey key, const Frontier& now) { recorder.reached(key, now); });
}

void note_recorded(Stream stream, CUevent event) noexcept {
  with_recorder(stream, [&](Recorder& recorder, StreamKey key, const Frontier& now) {
    recorder.recorded(key, event, now);
  });
}

void note_dependencies_set(Stream stream) noexcept {
  with_recorder(
      stream, [](Recorder& recorder, StreamKey key, Frontier now) { recorder.jumped(key, std::move(now)); });
}

CUresult wait_event(Next<CUstream, CUevent, unsigned> next, CUstream stream, CUevent event, unsigned flags) {
  if ((flags & CU_EVENT_WAIT_EXTERNAL) != 0) {
    return next(stream, event, flags);
  }
  note_own_work({next, stream});
  const CUresult status = next(stream, event, flags);
  if (status == CUDA_SUCCESS) {
    with_recorder({next, stream}, [&](Recorder& recorder, StreamKey key, Frontier now) {
      recorder.waited(key, event, std::move(now));
    });
  }
  return status;
}

CUresult end_capture(Next<CUstream, CUgraph*> next, CUstream stream, CUgraph* graph) {
  const Stream origin(next, stream);
  note_own_work(origin);
  const CUresult status = next(stream, graph);
  if (Process* state = capturing_process()) {
    guarded([&] {
      // Most failures end the capture too, but a call with a bad argument leaves it open.
      if (status != CUDA_SUCCESS && origin.handle != CU_STREAM_LEGACY &&
          driver::try_capture_info(origin.handle)) {
        return;
      }
      if (const auto closed = close_capture(*state, origin.handle); closed && status == CUDA_SUCCESS) {
        keep(*state, closed.mapped());
      }
    });
  }
  return status;
}

CUresult destroy_stream(Next<CUstream> next, CUstream stream) {
  if (Process* state = capturing_process();
      state != nullptr && stream != nullptr && stream != CU_STREAM_PER_THREAD) {
    note_own_work({next, stream});
    guarded([&] {
      close_capture(*state, stream);
      state->captures.with([&](Captures& captures) {
        for (auto& [id, capture] : captures.open) {
          capture.recorder.destroyed(key_of(stream));
        }
      });
    });
  }
  return next(stream);
}

}  // namespace inlane
