#pragma once

#include "plugin/driver/cuda.hpp"

namespace inlane {

// A hook's first argument: the function that the program meant to call.
template <class... Args>
struct Next {
  CUresult (*function)(Args...) = nullptr;
  bool per_thread = false;  // stream 0 is the per-thread default stream, not the legacy one

  CUresult operator()(Args... args) const { return function(args...); }
  [[nodiscard]] CUstream default_stream() const {
    return per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }
};

// A stream as the program named it, with the meaning of 0 settled.
struct Stream {
  CUstream handle;

  template <class... Args>
  Stream(const Next<Args...>& next, CUstream stream)
      : handle(stream != nullptr ? stream : next.default_stream()) {}
};

// Host and device pointers alike, since addresses are unified.
inline CUdeviceptr as_address(CUdeviceptr pointer) { return pointer; }
inline CUdeviceptr as_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace inlane
