// Combines the splits of sparse MLA's forward pass.
#include "kernels/sparse_mla_split.hpp"
#include "platform/early_launch.hpp"

namespace dsv4::attention {

constexpr int kCombineThreads = 128;
constexpr int kHeadThreads = kChannels / kVector;

// The kernel's time is the latency of its loads, so those of several splits are in flight together.
template <int kSplitsAtOnce>
DSV4_KERNEL(kCombineThreads)
void sparse_mla_combine_kernel(const Results parts, const float* sink, int heads, Index rows, bf16* out,
                               float* log_sum) {
  const int head = block_y() * (kCombineThreads / kHeadThreads) + thread_index() / kHeadThreads;
  if (head >= heads) {
    return;
  }
  const Index row = Index{block_x()} * heads + head;
  const int channel = thread_index() % kHeadThreads * kVector;
  wait_for_previous();
  float largest = maximum(sink[head], kNoScore * kLn2);
  float total = 1;
  Floats sum{};
  for (int first = 0; first < parts.splits; first += kSplitsAtOnce) {
    float logs[kSplitsAtOnce];
    Packed values[kSplitsAtOnce];
#pragma unroll
    for (int i = 0; i < kSplitsAtOnce; ++i) {
      const bool exists = first + i < parts.splits;
      const Index source = (first + i) * rows + row;
      logs[i] = exists ? parts.log_sum[source] : -kInfinity;
      values[i] = exists ? load_packed(parts.out + source * kChannels + channel) : Packed{};
    }
    const float before = largest;
#pragma unroll
    for (const float log : logs) {
      largest = maximum(largest, log);
    }
    const float shrink = fast_exp(before - largest);
    total *= shrink;
#pragma unroll
    for (float& value : sum.values) {
      value *= shrink;
    }
#pragma unroll
    for (int i = 0; i < kSplitsAtOnce; ++i) {
      const float weight = fast_exp(logs[i] - largest);
      total += weight;
      add_scaled(sum, weight, unpack(values[i]));
    }
  }
  const float factor = fast_reciprocal(total);
#pragma unroll
  for (float& value : sum.values) {
    value *= factor;
  }
  store(out + row * kChannels + channel, sum);
  if (channel == 0) {
    log_sum[row] = largest + fast_log2(total) * kLn2;
  }
}

template <int kSplitsAtOnce>
void launch_combine(Stream stream, const Problem& problem, const Results& parts, const Results& whole) {
  launch_early<sparse_mla_combine_kernel<kSplitsAtOnce>, kCombineThreads>(
      stream, {problem.tokens, ceil_div(problem.heads, kCombineThreads / kHeadThreads)}, parts, problem.sink,
      problem.heads, problem.tokens * problem.heads, whole.out, whole.log_sum);
}

// Two splits mean many tokens, whose blocks only fit on the device at once if they take few registers.
void combine_splits(Stream stream, const Problem& problem, const Results& parts, const Results& whole) {
  (parts.splits == 2 ? launch_combine<2> : launch_combine<5>)(stream, problem, parts, whole);
}

}  // namespace dsv4::attention
