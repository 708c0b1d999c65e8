// A model that must copy one marked token out of a long prompt, and loses it because three calls leave out
// their stream. Its int8 projections are permutations that cancel, so any wrong weight shows.
//
//   nvcc -O2 -arch=native needle.cu -lcublas -o needle
//   ./needle
//   inlane run --passes +eager-scratch -- ./needle
//
// It runs the faulty and the corrected source side by side, and prints a line of JSON for each comparison.
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

using bf16 = __nv_bfloat16;

constexpr int kWidth = 512;
constexpr int kLayers = 4;
constexpr int kWindow = 128;
constexpr int kTile = 16;
constexpr float kScale = 1.0F / 64;
constexpr float kMark = 8;  // in channel 0 of the needle; all else lies within (-1, 1)

void check(int status, int line = __builtin_LINE()) {
  if (status != 0) {
    std::fprintf(stderr, "CUDA error %d on line %d\n", status, line);
    std::exit(1);
  }
}

__host__ __device__ float prompt(int token, int channel, int needle) {
  const unsigned hash = (token * 7919U + channel) * 2654435761U;
  return token == needle && channel == 0 ? kMark
                                         : static_cast<float>(static_cast<int>(hash >> 25U) - 64) / 128;
}

__global__ void embed(bf16* x, int needle) {
  x[blockIdx.x * kWidth + threadIdx.x] = prompt(blockIdx.x, threadIdx.x, needle);
}

// As in a real step, the stream is busy when the host comes to the projections.
__global__ void window_scores(float* scores, const bf16* x) {
  const int other = max(0, static_cast<int>(blockIdx.x) - static_cast<int>(threadIdx.x));
  float sum = 0;
  for (int k = 0; k < kWidth; ++k) {
    sum += static_cast<float>(x[blockIdx.x * kWidth + k]) * static_cast<float>(x[other * kWidth + k]);
  }
  scores[blockIdx.x * kWindow + threadIdx.x] = sum;
}

__global__ void expand_int8(bf16* scratch, const std::int8_t* weights, float scale) {
  const int i = blockIdx.x * kWidth + threadIdx.x;
  scratch[i] = static_cast<float>(weights[i]) * scale;
}

// y = x w^T
__global__ void gemm_bf16(bf16* y, const bf16* x, const bf16* w, int tokens) {
  __shared__ float x_tile[kTile][kTile + 1];
  __shared__ float w_tile[kTile][kTile + 1];
  const int row = blockIdx.x * kTile + threadIdx.y;
  float sum = 0;
  for (int start = 0; start < kWidth; start += kTile) {
    x_tile[threadIdx.y][threadIdx.x] =
        row < tokens ? static_cast<float>(x[row * kWidth + start + threadIdx.x]) : 0;
    w_tile[threadIdx.y][threadIdx.x] = w[(blockIdx.y * kTile + threadIdx.y) * kWidth + start + threadIdx.x];
    __syncthreads();
    for (int k = 0; k < kTile; ++k) {
      sum += x_tile[threadIdx.y][k] * w_tile[threadIdx.x][k];
    }
    __syncthreads();
  }
  if (row < tokens) {
    y[row * kWidth + blockIdx.y * kTile + threadIdx.x] = sum;
  }
}

__global__ void copy_marked(bf16* answer, const bf16* x) {
  if (static_cast<float>(x[blockIdx.x * kWidth]) == kMark) {
    answer[threadIdx.x] = x[blockIdx.x * kWidth + threadIdx.x];
  }
}

template <class T>
T* allocate(std::size_t count) {
  T* result = nullptr;
  check(cudaMalloc(&result, count * sizeof(T)));
  return result;
}

template <class To>
const std::int8_t* permutation(To to) {
  std::vector<std::int8_t> weights(kWidth * kWidth);
  for (int i = 0; i < kWidth; ++i) {
    const auto [input, output] = to(i);
    weights[output * kWidth + input] = static_cast<std::int8_t>(1 / kScale);
  }
  auto* result = allocate<std::int8_t>(weights.size());
  check(cudaMemcpy(result, weights.data(), weights.size(), cudaMemcpyHostToDevice));
  return result;
}

struct Model {
  static constexpr int kMostTokens = 100003;
  static int after_down(int i) { return (5 * i + 3) % kWidth; }
  static int after_up(int i) { return (9 * after_down(i) + 11) % kWidth; }

  const std::int8_t* down = permutation([](int i) { return std::pair(i, after_down(i)); });
  const std::int8_t* up = permutation([](int i) { return std::pair(after_down(i), after_up(i)); });
  const std::int8_t* inject = permutation([](int i) { return std::pair(after_up(i), i); });
  bf16* scratch = allocate<bf16>(kWidth * kWidth);
  bf16* x = allocate<bf16>((kMostTokens + 1) * kWidth);  // the answer follows the last token
  bf16* a = allocate<bf16>(kMostTokens * kWidth);
  bf16* b = allocate<bf16>(kMostTokens * kWidth);
  float* scores = allocate<float>(kMostTokens * kWindow);
  cudaStream_t stream = nullptr;
  cublasHandle_t blas = nullptr;
  int tokens = 0;
  bool use_cublas = false;

  Model() {
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cublasCreate(&blas));
    check(cublasSetStream(blas, stream));
    constexpr std::size_t kWorkspace = 32 << 20;
    check(cublasSetWorkspace(blas, allocate<char>(kWorkspace), kWorkspace));
  }

  void expand(const std::int8_t* weights, cudaStream_t on = nullptr) const {
    expand_int8<<<kWidth, kWidth, 0, on>>>(scratch, weights, kScale);
  }

  void multiply(bf16* out, const bf16* in) const {
    const float one = 1;
    const float zero = 0;
    if (use_cublas) {
      check(cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, kWidth, tokens, kWidth, &one, scratch, CUDA_R_16BF,
                         kWidth, in, CUDA_R_16BF, kWidth, &zero, out, CUDA_R_16BF, kWidth, CUBLAS_COMPUTE_32F,
                         CUBLAS_GEMM_DEFAULT));
    } else {
      gemm_bf16<<<dim3((tokens + kTile - 1) / kTile, kWidth / kTile), dim3(kTile, kTile), 0, stream>>>(
          out, in, scratch, tokens);
    }
  }

  void step(bool corrected) const {
    check(cudaMemsetAsync(x + tokens * kWidth, 0, kWidth * sizeof(bf16), stream));
    embed<<<tokens, kWidth, 0, stream>>>(x, tokens / 3);
    window_scores<<<tokens, kWindow, 0, stream>>>(scores, x);
    for (int layer = 0; layer < kLayers; ++layer) {
      corrected ? expand(down, stream) : expand(down);
      multiply(a, x);
      corrected ? expand(up, stream) : expand(up);
      multiply(b, a);
      corrected ? expand(inject, stream) : expand(inject);
      multiply(x, b);
    }
    copy_marked<<<tokens, kWidth, 0, stream>>>(x + tokens * kWidth, x);
  }

  cudaGraphExec_t capture(bool corrected) const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    step(corrected);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&executable, graph, 0));
    check(cudaGraphDestroy(graph));
    check(cudaDeviceSynchronize());
    return executable;
  }

  std::vector<bf16> output() const {
    std::vector<bf16> result((tokens + 1) * kWidth);
    check(cudaDeviceSynchronize());
    check(cudaMemcpy(result.data(), x, result.size() * sizeof(bf16), cudaMemcpyDeviceToHost));
    return result;
  }

  bool holds_needle(const std::vector<bf16>& result) const {
    int channel = 0;
    return std::all_of(result.end() - kWidth, result.end(), [&](bf16 value) {
      return static_cast<float>(value) == prompt(tokens / 3, channel++, tokens / 3);
    });
  }
};

// The faulty graph's replay time over the corrected one's: the median of interleaved pairs.
float time_ratio(cudaStream_t stream, const cudaGraphExec_t (&graphs)[2]) {
  cudaEvent_t start = nullptr;
  cudaEvent_t end = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  std::vector<float> ratios;
  for (int round = 0; round < 15; ++round) {
    float times[2] = {};
    for (const int which : {round % 2, 1 - round % 2}) {
      check(cudaGraphLaunch(graphs[which], stream));  // so that the GPU does not wait for the host
      check(cudaEventRecord(start, stream));
      check(cudaGraphLaunch(graphs[which], stream));
      check(cudaEventRecord(end, stream));
      check(cudaEventSynchronize(end));
      check(cudaEventElapsedTime(&times[which], start, end));
    }
    ratios.push_back(times[0] / times[1]);
  }
  std::sort(ratios.begin(), ratios.end());
  return ratios[ratios.size() / 2];
}

void compare(const Model& model, bool in_graph, bool timed) {
  cudaGraphExec_t graphs[2] = {};
  std::vector<bf16> outputs[2];
  for (const int corrected : {1, 0}) {
    if (in_graph) {
      graphs[corrected] = model.capture(corrected != 0);
      check(cudaGraphLaunch(graphs[corrected], model.stream));
    } else {
      model.step(corrected != 0);
    }
    outputs[corrected] = model.output();
  }
  const auto word = [](bool value) { return value ? "true" : "false"; };
  std::printf(
      R"({"tokens": %d, "gemm": "%s", "graph": %s, "corrected_finds_it": %s, "faulty_finds_it": %s, "identical": %s)",
      model.tokens, model.use_cublas ? "cublas" : "own", word(in_graph), word(model.holds_needle(outputs[1])),
      word(model.holds_needle(outputs[0])),
      word(std::memcmp(outputs[0].data(), outputs[1].data(), outputs[0].size() * sizeof(bf16)) == 0));
  if (in_graph && timed) {
    std::printf(R"(, "time_ratio": %.4f)", time_ratio(model.stream, graphs));
  }
  std::puts("}");
}

int main(int count, char** arguments) {
  const bool timed = count > 1 && std::strcmp(arguments[1], "--time") == 0;
  Model model;
  for (const int tokens : {1567, 4045, 12037, Model::kMostTokens}) {
    for (const bool use_cublas : {false, true}) {
      model.tokens = tokens;
      model.use_cublas = use_cublas;
      compare(model, false, timed);
      compare(model, true, timed);
    }
  }
}
