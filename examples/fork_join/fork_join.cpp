// A Driver API program that records its side work early. It runs with or without inlane, and uses the C
// interface to name its graph if the library is there.
#include <cuda.h>
#include <dlfcn.h>
#include <inlane.h>

#include <array>
#include <cstdlib>
#include <iostream>

namespace {

constexpr unsigned kLayers = 20;

void check(CUresult status, int line = __builtin_LINE()) {
  if (status != CUDA_SUCCESS) {
    std::cerr << "CUDA error " << status << " on line " << line << "\n";
    std::exit(1);
  }
}

const InlaneApi* find_inlane() {
  const auto find = reinterpret_cast<decltype(&inlane_api)>(dlsym(RTLD_DEFAULT, "inlane_api"));
  return find == nullptr ? nullptr : find(INLANE_API_VERSION);
}

CUgraph capture(CUstream main, CUdeviceptr words) {
  CUstream side = nullptr;
  CUevent event = nullptr;
  check(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
  check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  const auto wait = [&](CUstream stream, CUstream source) {
    check(cuEventRecord(event, source));
    check(cuStreamWaitEvent(stream, event, 0));
  };
  const auto word = [&](unsigned index) { return words + index * sizeof(unsigned); };

  check(cuStreamBeginCapture(main, CU_STREAM_CAPTURE_MODE_GLOBAL));
  check(cuMemsetD32Async(word(0), 0, 3, main));
  for (unsigned layer = 1; layer <= kLayers; ++layer) {
    wait(side, main);
    check(cuMemsetD32Async(word(1), layer, 1, side));
    check(cuMemsetD32Async(word(0), 2 * layer, 1, main));
    wait(main, side);
    check(cuMemcpyAsync(word(2), word(1), sizeof(unsigned), main));
  }
  CUgraph graph = nullptr;
  check(cuStreamEndCapture(main, &graph));
  return graph;
}

}  // namespace

int main() {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr words = 0;
  std::array<unsigned, 3> result{};
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  check(cuMemAlloc(&words, sizeof result));

  const InlaneApi* inlane = find_inlane();
  if (inlane != nullptr) {
    inlane->set_graph_label("fork_join");
  }
  CUgraphExec executable = nullptr;
  check(cuGraphInstantiateWithFlags(&executable, capture(stream, words), 0));
  check(cuGraphLaunch(executable, stream));
  check(cuStreamSynchronize(stream));
  check(cuMemcpyDtoH(result.data(), words, sizeof result));

  std::cout << "result: " << result[0] << " " << result[1] << " " << result[2] << "\n";
  if (inlane != nullptr) {
    const InlaneTotals totals = inlane->totals();
    std::cout << "predicted lanes: " << totals.lanes_before << " -> " << totals.lanes_after << "\n";
  }
}
