// The gradients of the compressors' pooling. With a slot's weight a and the row's result c:
// d_value = a * d_c, d_logit = d_value * (value - c), and d_bias adds up d_logit over the groups.
#include <type_traits>

#include "kernels/compressor.hpp"

namespace dsv4::pooling {

struct HcaShared {
  Meeting meeting;
  Softmax<Quad[kTeamThreads]> row;
};

// The softmax of an HCA row, for this thread's channels.
DSV4_DEVICE Softmax<Quad> whole_row(const Softmax<Quad>& own) {
  auto& [meeting, row] = shared_memory<HcaShared>();
  const Softmax<float> merged = meeting.merge(own);
  if (const int channel = thread_index(); channel < kStrip) {
    row.largest[channel / kQuad][channel % kQuad] = merged.largest;
    row.total[channel / kQuad][channel % kQuad] = merged.total;
    row.sum[channel / kQuad][channel % kQuad] = merged.sum;
  }
  sync_block();
  const int member = thread_index() % kTeamThreads;
  return {row.largest[member], row.total[member], row.sum[member]};
}

// Every element is a slot of exactly one row, so it has one writer. Rows past the last complete one write
// zeros.
template <int kRatio>
DSV4_KERNEL(kThreads, 2)
void compress_backward_kernel(Problem problem, const bf16* d_pool, bf16* d_values, bf16* d_logits) {
  const Place<kRatio> place{problem};
  if (!place.in_complete_row()) {
    for (int slot = 0; slot < kTeamSlots; ++slot) {
      if (!place.missing(slot) && place.group(slot) * kRatio + place.in_group(slot) < problem.tokens) {
        store(d_values + place.offset(slot), Quad{});
        store(d_logits + place.offset(slot), Quad{});
      }
    }
    return;
  }
  const PackedQuad d_result = load_quad(d_pool + place.pool_offset());
  const Slots slots(place, Reading::together);
  const Softmax<Quad> row = kRatio == kCsa ? slots.softmax : whole_row(slots.softmax);
  Quad result;
  Quad factor;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const float share = fast_reciprocal(row.total[i]);
    result[i] = row.sum[i] * share;
    factor[i] = d_result[i] * share * fast_exp(slots.softmax.largest[i] - row.largest[i]);
  }
#pragma unroll
  for (int slot = 0; slot < kTeamSlots; ++slot) {
    Quad d_value;
    Quad d_logit;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      d_value[i] = slots.weights[slot][i] * factor[i];
      d_logit[i] = d_value[i] * (slots.values[slot][i] - result[i]);
    }
    if (!place.missing(slot)) {
      store(d_values + place.offset(slot), d_value);
      store(d_logits + place.offset(slot), d_logit);
    }
  }
}

// CSA has many groups of few elements, and HCA the opposite.
template <int kRatio>
struct BiasLayout {
  static constexpr int kQuads = kRatio == kCsa ? 8 : 32;
  static constexpr int kGroups = kRatio == kCsa ? 64 : 4;  // Side by side.
  static constexpr int kLoads = kRatio == kCsa ? 16 : 8;   // In flight from each thread.
  static constexpr int kBlock = kQuads * kGroups;

  struct Shared {
    Quad sums[kGroups][kQuads];
  };
};

// Adds up the rows of d_logits as a matrix [groups, size].
template <int kRatio>
DSV4_KERNEL(BiasLayout<kRatio>::kBlock)
void compress_bias_kernel(const bf16* d_logits, float* d_bias, int groups, int size) {
  using Sizes = BiasLayout<kRatio>;
  auto& sums = shared_memory<typename Sizes::Shared>().sums;
  const int first_column = block_x() * Sizes::kQuads * kQuad;
  const int first_group = thread_index() / Sizes::kQuads;
  const int quad = thread_index() % Sizes::kQuads;
  d_logits += first_group * size + first_column + quad * kQuad;
  Quad sum{};
  for (int first = first_group; first < groups; first += Sizes::kLoads * Sizes::kGroups) {
    PackedQuad terms[Sizes::kLoads];
#pragma unroll
    for (int n = 0; n < Sizes::kLoads; ++n) {
      terms[n] = n * Sizes::kGroups < groups - first ? load_quad(d_logits) : PackedQuad{};
      d_logits += Sizes::kGroups * size;
    }
#pragma unroll
    for (const PackedQuad& term : terms) {
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        sum[i] += term[i];
      }
    }
  }
  sums[first_group][quad] = sum;
  sync_block();
  if (const int column = thread_index(); column < Sizes::kQuads * kQuad) {
    float total = 0;
#pragma unroll
    for (int group = 0; group < Sizes::kGroups; ++group) {
      total += sums[group][column / kQuad][column % kQuad];
    }
    d_bias[first_column + column] = total;
  }
}

template <int kRatio>
void launch_backward(Stream stream, const Problem& problem, const bf16* d_pool, bf16* d_values,
                     bf16* d_logits, float* d_bias) {
  // The first halves of CSA's last group are slots of one row more.
  const Index rows = ceil_div(problem.tokens, kRatio) + (kRatio == kCsa ? 1 : 0);
  launch<compress_backward_kernel<kRatio>, kThreads, std::conditional_t<kRatio == kCsa, NoShared, HcaShared>>(
      stream, grid_for(problem, rows), problem, d_pool, d_values, d_logits);
  using Sizes = BiasLayout<kRatio>;
  const int size = kRatio * problem.columns;
  launch<compress_bias_kernel<kRatio>, Sizes::kBlock, typename Sizes::Shared>(
      stream, {size / (Sizes::kQuads * kQuad)}, d_logits, d_bias, static_cast<int>(problem.tokens / kRatio),
      size);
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
