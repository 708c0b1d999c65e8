// Follows work outside captures, for eager-scratch and for --strict, and has the hooks that only serve that.
#pragma once

#include "plugin/calls.hpp"
#include "plugin/next.hpp"

namespace inlane {

struct Process;

// Whether that is on, and this thread is not capturing.
bool follows_eager_work() noexcept;

// Called before the work is sent. Reports its races, and under eager-scratch makes its stream wait. Returns
// whether the call blocks the host until the stream has caught up.
bool order_eager_work(Process& state, Stream stream, const Call& call);

void note_eager_record(Stream stream, CUevent event) noexcept;
void note_eager_wait(Stream stream, CUevent event) noexcept;
void note_stream_created(CUstream stream, unsigned flags) noexcept;
void note_stream_destroyed(CUstream stream) noexcept;
void note_stream_finished(Stream stream) noexcept;
void note_all_finished() noexcept;

template <class... Priority>
CUresult create_stream(Next<CUstream*, unsigned, Priority...> next, CUstream* stream, unsigned flags,
                       Priority... priority) {
  const CUresult status = next(stream, flags, priority...);
  if (status == CUDA_SUCCESS) {
    note_stream_created(*stream, flags);
  }
  return status;
}

template <class... Context>
CUresult await_context(Next<Context...> next, Context... context) {
  const CUresult status = next(context...);
  if (status == CUDA_SUCCESS) {
    note_all_finished();
  }
  return status;
}

// These serve for the queries too.
CUresult await_stream(Next<CUstream> next, CUstream stream);
CUresult await_event(Next<CUevent> next, CUevent event);

CUresult destroy_event(Next<CUevent> next, CUevent event);

}  // namespace inlane
