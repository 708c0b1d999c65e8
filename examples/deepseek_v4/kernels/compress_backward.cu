// The gradients of the compressors' pooling. With a slot's weight a and the row's result c:
// d_value = a * d_c, d_logit = d_value * (value - c), and d_bias adds up d_logit over the groups.
#include "kernels/compressor.hpp"

namespace dsv4::pooling {

// Every element is a slot of exactly one row, so it has one writer. Rows past the last complete one write
// zeros.
template <int kRatio>
DSV4_KERNEL(kThreads)
void compress_backward_kernel(Problem problem, const bf16* d_pool, bf16* d_values, bf16* d_logits) {
  auto& shared = shared_memory<typename Layout<kRatio>::Shared>();
  const Slots<kRatio> slots(problem);
  Floats gradient = slots.used ? load(d_pool + slots.row * problem.width + slots.channel) : Floats{};
  slots.pool(shared);
  const Floats largest = load(&shared.largest[0][slots.place()]);
  const Floats total = load(&shared.total[0][slots.place()]);
  const Floats result = load(&shared.sum[0][slots.place()]);
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    gradient[i] *= fast_reciprocal(total[i]);
  }
#pragma unroll
  for (int slot = 0; slot < kThreadSlots; ++slot) {
    Floats d_value{};
    Floats d_logit{};
    if (slots.used) {
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        d_value[i] = fast_exp(slots.logits[slot][i] - largest[i]) * gradient[i];
        d_logit[i] = d_value[i] * (unpack(slots.values[slot])[i] - result[i]);
      }
    }
    if (const Index token = slots.first_token + slot; token >= 0 && token < problem.tokens) {
      store(d_values + token * problem.columns + slots.column, d_value);
      store(d_logits + token * problem.columns + slots.column, d_logit);
    }
  }
}

template <int kRatio>
struct BiasLayout {
  // CSA has many groups of few elements, and HCA the opposite.
  static constexpr int kTeams = kRatio == kCsa ? 128 : 4;
  static constexpr int kVectors = 256 / kTeams;
  static constexpr int kBlock = kTeams * kVectors;

  struct Shared {
    Floats sums[kBlock];
  };
};

// Adds up the rows of d_logits as a matrix [groups, size].
template <int kRatio>
DSV4_KERNEL(BiasLayout<kRatio>::kBlock)
void compress_bias_kernel(const bf16* d_logits, float* d_bias, Index groups, int size) {
  using Sizes = BiasLayout<kRatio>;
  auto& sums = shared_memory<typename Sizes::Shared>().sums;
  const int column = (block_x() * Sizes::kVectors + thread_index() % Sizes::kVectors) * kVector;
  Floats sum{};
#pragma unroll 8
  for (Index group = thread_index() / Sizes::kVectors; group < groups; group += Sizes::kTeams) {
    add_scaled(sum, 1, load(d_logits + group * size + column));
  }
  for (int half = Sizes::kBlock / 2; half >= Sizes::kVectors; half /= 2) {
    if (thread_index() >= half && thread_index() < 2 * half) {
      sums[thread_index()] = sum;
    }
    sync_block();
    if (thread_index() < half) {
      add_scaled(sum, 1, sums[thread_index() + half]);
    }
  }
  if (thread_index() < Sizes::kVectors) {
    store(d_bias + column, sum);
  }
}

template <int kRatio>
void launch_backward(Stream stream, const Problem& problem, const bf16* d_pool, bf16* d_values,
                     bf16* d_logits, float* d_bias) {
  // The first halves of CSA's last group are slots of one row more.
  const Index rows = ceil_div(problem.tokens, kRatio) + (kRatio == kCsa ? 1 : 0);
  launch<compress_backward_kernel<kRatio>, kThreads, typename Layout<kRatio>::Shared>(
      stream, Layout<kRatio>::grid(rows, problem.width), problem, d_pool, d_values, d_logits);
  using Sizes = BiasLayout<kRatio>;
  const int size = kRatio * problem.columns;
  launch<compress_bias_kernel<kRatio>, Sizes::kBlock, typename Sizes::Shared>(
      stream, {size / (Sizes::kVectors * kVector)}, d_logits, d_bias, problem.tokens / kRatio, size);
}

}  // namespace dsv4::pooling

void dsv4::compress_backward(Stream stream, Input<bf16, 2> values, Input<bf16, 2> logits,
                             Input<float, 2> bias, Input<bf16, 2> d_pool, Tensor<bf16, 2> d_values,
                             Tensor<bf16, 2> d_logits, Tensor<float, 2> d_bias) {
  using namespace pooling;
  const Problem problem = checked_problem(values, logits, bias);
  const auto launcher = problem.ratio == kCsa ? launch_backward<kCsa> : launch_backward<kHca>;
  launcher(stream, problem, checked(d_pool, {problem.tokens / problem.ratio, problem.width}),
           checked(d_values, values.shape), checked(d_logits, values.shape), checked(d_bias, bias.shape));
}
