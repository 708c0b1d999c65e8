// For C++ programs on the Driver API whose every kernel is mix.ptx.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <source_location>

namespace inlane::testing {

inline void check(CUresult status, std::source_location where = std::source_location::current()) {
  if (status != CUDA_SUCCESS) {
    std::fprintf(stderr, "error %d at %s:%u\n", status, where.file_name(), where.line());
    std::_Exit(1);
  }
}

inline std::uint32_t mix(std::uint32_t a, std::uint32_t b, std::uint32_t salt) {
  return (a * 31U + b) * 2654435761U + salt;
}

// Makes the first device current.
struct Device {
  CUcontext context = nullptr;
  CUfunction function = nullptr;

  Device() {
    CUmodule module = nullptr;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&module,
#include "mix.ptx.inc"
                           ));
    check(cuModuleGetFunction(&function, module, "mix"));
  }
};

// Streams and words of memory, both known by small numbers. Captures begin on stream 0.
class MixProgram {
 public:
  static constexpr std::size_t kStreams = 4;
  static constexpr std::size_t kWords = 1024;

  explicit MixProgram(const Device& device) : function_(device.function) {
    check(cuCtxSetCurrent(device.context));
    check(cuMemAlloc(&memory_, 4 * kWords));
    check(cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING));
    for (CUstream& stream : streams_) {
      check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    }
    set(0, 0, 0, kWords);
    finish();
  }

  void launch(std::size_t stream, std::size_t out, std::size_t a = 0, std::size_t b = 0,
              std::uint32_t salt = 0, std::uint32_t cycles = 0) const {
    std::array pointers = {address(out), address(a), address(b)};
    std::array<void*, 5> arguments = {pointers.data(), &pointers[1], &pointers[2], &salt, &cycles};
    check(cuLaunchKernel(function_, 1, 1, 1, 1, 1, 1, 0, streams_.at(stream), arguments.data(), nullptr));
  }

  void set(std::size_t stream, std::size_t first, std::uint32_t value, std::size_t words = 1) const {
    check(cuMemsetD32Async(address(first), value, words, streams_.at(stream)));
  }

  void wait(std::size_t stream, std::size_t source) const {
    check(cuEventRecord(event_, streams_.at(source)));
    check(cuStreamWaitEvent(streams_.at(stream), event_, 0));
  }

  template <class Record>
  [[nodiscard]] CUgraph capture(Record record) const {
    CUgraph graph = nullptr;
    check(cuStreamBeginCapture(streams_[0], CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    record();
    check(cuStreamEndCapture(streams_[0], &graph));
    return graph;
  }

  void replay(CUgraphExec executable) const { check(cuGraphLaunch(executable, streams_[0])); }
  void finish() const { check(cuStreamSynchronize(streams_[0])); }

  [[nodiscard]] std::uint32_t read(std::size_t word) const {
    std::uint32_t value = 0;
    check(cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(&value), address(word), sizeof value, streams_[0]));
    finish();
    return value;
  }

  [[nodiscard]] CUdeviceptr address(std::size_t word) const { return memory_ + 4 * word; }
  [[nodiscard]] CUstream origin() const { return streams_[0]; }

 private:
  CUfunction function_;
  CUdeviceptr memory_ = 0;
  CUevent event_ = nullptr;
  std::array<CUstream, kStreams> streams_{};
};

inline CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec executable = nullptr;
  check(cuGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

}  // namespace inlane::testing
