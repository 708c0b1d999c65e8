// Follows PyTorch's caching allocator, whose tensors and frees never reach the driver.
#pragma once

#include "plugin/driver/next.hpp"

namespace inlane {

// During a capture, the allocator asks about a tensor's stream in order to choose its pool.
void note_capture_query(bool capturing) noexcept;

template <class... Rest>
CUresult ask_about_capture(Next<CUstream, CUstreamCaptureStatus*, Rest...> next, CUstream stream,
                           CUstreamCaptureStatus* answer, Rest... rest) {
  const CUresult status = next(stream, answer, rest...);
  note_capture_query(status == CUDA_SUCCESS && *answer != CU_STREAM_CAPTURE_STATUS_NONE);
  return status;
}

}  // namespace inlane
