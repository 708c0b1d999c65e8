// Runtime API programs, each with one feature in its early side work. Each prints a line of results that
// shows whether the feature took effect. Needs compute capability 9.0.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

namespace {

constexpr int kLayers = 12;
constexpr long long kPatience = 1000000000;  // cycles

void check(int status, int line = __builtin_LINE()) {
  if (status != 0) {
    std::fprintf(stderr, "CUDA error %d on line %d\n", status, line);
    std::exit(1);
  }
}

__device__ bool await(const volatile int* flag) {
  for (const long long start = clock64(); *flag == 0 && clock64() - start < kPatience;) {
  }
  return *flag != 0;
}

__global__ void add(int* target, int amount) { atomicAdd(target, amount); }

__global__ void meet(volatile int* own, const volatile int* other, int* met) {
  *own = 1;
  atomicAdd(met, await(other));
}

// Only a programmatic edge lets its successor raise the flag while this still runs.
__global__ void await_successor(const volatile int* flag, int* overlapped) {
  cudaTriggerProgrammaticLaunchCompletion();
  atomicAdd(overlapped, await(flag));
}

__global__ void count_cluster(int* total) {
  atomicAdd(total, cooperative_groups::this_cluster().num_blocks());
}

__global__ void mark_multiprocessor(int* marks) {
  unsigned id = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  marks[id] = 1;
  __nanosleep(20000);
}

__global__ void accumulate(int* total, const int* value) { atomicAdd(total, *value); }

__global__ void repeat(cudaGraphConditionalHandle handle, int* count) {
  cudaGraphSetConditional(handle, ++*count < 5);
}

template <class... Args>
void launch_with(cudaLaunchAttribute attribute, int blocks, cudaStream_t stream, void (*kernel)(Args...),
                 Args... args) {
  const cudaLaunchConfig_t config{dim3(blocks), dim3(1), 0, stream, &attribute, 1};
  check(cudaLaunchKernelEx(&config, kernel, args...));
}

using Work = std::function<void(int layer)>;

struct Program {
  static constexpr int kWords = 4096;
  cudaStream_t main = nullptr;
  cudaStream_t side = nullptr;
  cudaEvent_t event = nullptr;
  int* words = nullptr;  // word 0 is the result, and word 1 counts the main stream's kernels

  Program() {
#ifndef CUDA_API_PER_THREAD_DEFAULT_STREAM
    check(cudaStreamCreateWithFlags(&main, cudaStreamNonBlocking));
#endif
    check(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    check(cudaMalloc(&words, kWords * sizeof(int)));
  }

  void wait(cudaStream_t stream, cudaStream_t source) const {
    check(cudaEventRecord(event, source));
    check(cudaStreamWaitEvent(stream, event));
  }

  cudaGraph_t capture(const Work& side_work, const Work& main_work = [](int) {}) const {
    check(cudaStreamBeginCapture(main, cudaStreamCaptureModeGlobal));
    for (int layer = 0; layer < kLayers; ++layer) {
      add<<<1, 1, 0, main>>>(words + 1, 1);
      wait(side, main);
      side_work(layer);
      main_work(layer);
      add<<<1, 1, 0, main>>>(words + 1, 1);
      wait(main, side);
    }
    add<<<1, 1, 0, main>>>(words + 1, 1);
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(main, &graph));
    return graph;
  }

  std::vector<int> run(cudaGraphExec_t executable) const {
    std::vector<int> result(kWords);
    check(cudaMemsetAsync(words, 0, kWords * sizeof(int), main));
    check(cudaGraphLaunch(executable, main));
    check(cudaMemcpyAsync(result.data(), words, kWords * sizeof(int), cudaMemcpyDeviceToHost, main));
    check(cudaStreamSynchronize(main));
    check(result[1] != 2 * kLayers + 1);
    return result;
  }

  std::vector<int> run(cudaGraph_t graph) const { return run(instantiate(graph)); }

  static cudaGraphExec_t instantiate(cudaGraph_t graph) {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph));
    return executable;
  }
};

int programmatic_launch(Program& p) {
  return p.run(p.capture([&](int layer) {
    cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
    attribute.val.programmaticStreamSerializationAllowed = 1;
    await_successor<<<1, 1, 0, p.side>>>(p.words + 2 + layer, p.words);
    launch_with(attribute, 1, p.side, add, p.words + 2 + layer, 1);
  }))[0];
}

int cluster_launch(Program& p) {
  return p.run(p.capture([&](int) {
    cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension};
    attribute.val.clusterDim = {4, 1, 1};
    launch_with(attribute, 4, p.side, count_cluster, p.words);
  }))[0];
}

int allocation_nodes(Program& p) {
  return p.run(p.capture([&](int layer) {
    int* value = nullptr;
    check(cudaMallocAsync(&value, sizeof(int), p.side));
    check(cudaMemsetAsync(value, 0, sizeof(int), p.side));
    add<<<1, 1, 0, p.side>>>(value, layer);
    accumulate<<<1, 1, 0, p.side>>>(p.words, value);
    check(cudaFreeAsync(value, p.side));
  }))[0];
}

// Where other processes keep the GPU busy, driver 580 now and then fails this with error 719, preloaded or
// not.
int conditional_nodes(Program& p) {
  cudaGraph_t graph = p.capture([&](int) { add<<<1, 1, 0, p.side>>>(p.words + 2, 1); });
  cudaGraphNodeParams params{cudaGraphNodeTypeConditional};
  check(cudaGraphConditionalHandleCreate(&params.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  params.conditional.type = cudaGraphCondTypeWhile;
  params.conditional.size = 1;
  cudaGraphNode_t node = nullptr;
#if CUDART_VERSION >= 13000
  check(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &params));
#else
  check(cudaGraphAddNode(&node, graph, nullptr, 0, &params));
#endif
  cudaGraph_t body = params.conditional.phGraph_out[0];
  check(cudaStreamBeginCaptureToGraph(p.main, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  repeat<<<1, 1, 0, p.main>>>(params.conditional.handle, p.words);
  check(cudaStreamEndCapture(p.main, &body));
  return p.run(graph)[0];
}

int executable_updates(Program& p) {
  const auto capture = [&](int amount) {
    return p.capture([&](int) { add<<<1, 1, 0, p.side>>>(p.words, amount); });
  };
  cudaGraph_t graph = capture(1);
  cudaGraphExec_t executable = Program::instantiate(graph);
  cudaGraphExecUpdateResultInfo info{};
  check(cudaGraphExecUpdate(executable, capture(10), &info));
  cudaGraphNode_t nodes[2];
  size_t count = 2;
  check(cudaGraphGetNodes(graph, nodes, &count));
  int amount = 1000;
  void* arguments[] = {&p.words, &amount};
  const cudaKernelNodeParams params{reinterpret_cast<void*>(add), dim3(1), dim3(1), 0, arguments};
  check(cudaGraphExecKernelNodeSetParams(executable, nodes[1], &params));
  return p.run(executable)[0];
}

int copies_and_memsets(Program& p) {
  int* host = nullptr;
  check(cudaMallocHost(&host, 64 * sizeof(int)));
  return p.run(p.capture([&](int layer) {
    int* block = p.words + 64;
    add<<<1, 1, 0, p.side>>>(p.words + 2, 1);
    check(cudaMemset2DAsync(block, 32, layer + 1, 9, 4, p.side));
    check(cudaMemcpy2DAsync(host, 16, block, 32, 12, 4, cudaMemcpyDeviceToHost, p.side));
    check(cudaMemcpyAsync(block + 64, host + 14, sizeof(int), cudaMemcpyHostToDevice, p.side));
    accumulate<<<1, 1, 0, p.side>>>(p.words, block + 64);
  }))[0];
}

// Each of the two has other work before and after it, which a different order of submission could put in the
// way.
int mutual_wait(Program& p) {
  const auto half = [&](cudaStream_t stream, int own) {
    return [&p, stream, own](int layer) {
      int* flags = p.words + 8 + 2 * layer;
      add<<<1, 1, 0, stream>>>(p.words + 2, 1);
      meet<<<1, 1, 0, stream>>>(flags + own, flags + 1 - own, p.words);
      add<<<1, 1, 0, stream>>>(p.words + 2, 1);
    };
  };
  return p.run(p.capture(half(p.side, 0), half(p.main, 1)))[0];
}

int green_context(Program& p) {
  CUdevResource all;
  CUdevResource part;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx context = nullptr;
  unsigned groups = 1;
  check(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
  check(cuDevSmResourceSplitByCount(&part, &groups, &all, nullptr, 0, 16));
  check(cuDevResourceGenerateDesc(&description, &part, 1));
  check(cuGreenCtxCreate(&context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  check(cuGreenCtxStreamCreate(&p.side, context, CU_STREAM_NON_BLOCKING, 0));
  const std::vector<int> words =
      p.run(p.capture([&](int) { mark_multiprocessor<<<1024, 1, 0, p.side>>>(p.words + 2); }));
  int used = 0;
  for (size_t i = 2; i < words.size(); ++i) {
    used += words[i];
  }
  return used;
}

}  // namespace

int main() {
#define RUN(name)                              \
  {                                            \
    Program program;                           \
    std::printf(#name " %d\n", name(program)); \
  }
  RUN(programmatic_launch)
  RUN(cluster_launch)
  RUN(allocation_nodes)
  RUN(conditional_nodes)
  RUN(executable_updates)
  RUN(copies_and_memsets)
  RUN(mutual_wait)
  RUN(green_context)
}
