// What the compressors' forward and backward kernels share: a pool row's softmax over its slots, by channel.
//
// An HCA row has its group's 128 tokens as slots. A CSA row has 8: the first halves of the group before, and
// the second halves of its own.
#pragma once

#include "kernels/kernels.hpp"
#include "platform/vectors.hpp"

namespace dsv4::pooling {

constexpr int kThreads = 128;
constexpr int kThreadSlots = 4;
constexpr int kCsa = 4;
constexpr int kHca = 128;

struct Problem {
  const bf16* values;
  const bf16* logits;
  const float* bias;
  Index tokens;
  int ratio;
  int columns;
  int width;
};

inline Problem checked_problem(Input<bf16, 2> values, Input<bf16, 2> logits, Input<float, 2> bias) {
  const Index ratio = bias.shape[0];
  require(ratio == kCsa || ratio == kHca, bias.name, " has ", ratio,
          " rows, but must have 4 (CSA) or 128 (HCA)");
  const int halves = ratio == kCsa ? 2 : 1;
  const int columns = checked_size("the number of columns of the bias", bias.shape[1], 64 * halves, 1 << 16);
  return {checked(values, {values.shape[0], columns}),
          checked(logits, values.shape),
          checked(bias),
          values.shape[0],
          static_cast<int>(ratio),
          columns,
          columns / halves};
}

// A block takes kVectors vectors of channels, counted on through the pool's rows, with a team of threads for
// every kThreadSlots slots. The teams meet in shared memory, which leaves neighbouring lanes on neighbouring
// channels.
template <int kRatio>
struct Layout {
  static constexpr int kTeams = (kRatio == kCsa ? 8 : kRatio) / kThreadSlots;
  static constexpr int kVectors = kThreads / kTeams;

  struct Shared {
    float largest[kTeams][kVectors * kVector];
    float total[kTeams][kVectors * kVector];
    float sum[kTeams][kVectors * kVector];
  };

  static Grid grid(Index rows, int width) { return {ceil_div(rows * width, kVectors * kVector)}; }
};

// One thread's slots of one vector of channels.
template <int kRatio>
struct Slots {
  using Shared = typename Layout<kRatio>::Shared;
  static constexpr int kVectors = Layout<kRatio>::kVectors;

  int team;
  Index row;
  int channel;
  Index first_token;  // Negative for the group before row 0.
  int column;
  bool used;  // Whether the slots exist, and belong to a complete row.
  Packed values[kThreadSlots];
  Floats logits[kThreadSlots];

  DSV4_DEVICE explicit Slots(const Problem& problem) {
    const Index vector = Index{block_x()} * kVectors + thread_index() % kVectors;
    team = thread_index() / kVectors;
    row = vector / (problem.width / kVector);
    channel = static_cast<int>(vector * kVector - row * problem.width);
    first_token = row * kRatio + (team - (kRatio == kCsa ? 1 : 0)) * kThreadSlots;
    column = channel + (kRatio == kCsa ? team * problem.width : 0);
    used = first_token >= 0 && row < problem.tokens / kRatio;
#pragma unroll
    for (int slot = 0; slot < kThreadSlots; ++slot) {
      values[slot] = Packed{};
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        logits[slot][i] = -kInfinity;
      }
    }
    if (used) {
#pragma unroll
      for (int slot = 0; slot < kThreadSlots; ++slot) {
        const Index token = first_token + slot;
        values[slot] = load_packed(problem.values + token * problem.columns + column);
        logits[slot] = load(problem.logits + token * problem.columns + column);
        add_scaled(logits[slot], 1, load(problem.bias + (token & (kRatio - 1)) * problem.columns + column));
      }
    }
  }

  // Leaves in team 0's part of `shared` each channel's largest logit, its softmax's denominator, and its
  // result.
  DSV4_DEVICE void pool(Shared& shared) const {
    Floats largest;
    Floats total{};
    Floats sum{};
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      largest[i] = -0x1p126F;  // Finite, so that slots which are all -infinity give weights of 0 and no NaN.
#pragma unroll
      for (int slot = 0; slot < kThreadSlots; ++slot) {
        largest[i] = maximum(largest[i], logits[slot][i]);
      }
#pragma unroll
      for (int slot = 0; slot < kThreadSlots; ++slot) {
        const float weight = fast_exp(logits[slot][i] - largest[i]);
        total[i] += weight;
        sum[i] += weight * unpack(values[slot])[i];
      }
    }
    store(&shared.largest[team][place()], largest);
    store(&shared.total[team][place()], total);
    store(&shared.sum[team][place()], sum);
    sync_block();
    for (int i = thread_index(); i < kVectors * kVector; i += kThreads) {
      merge_teams(shared, i);
    }
    sync_block();
  }

  // Of this thread's vector, in the arrays of Shared.
  DSV4_DEVICE static int place() { return thread_index() % kVectors * kVector; }

  DSV4_DEVICE static void merge_teams(Shared& shared, int i) {
    float largest = -kInfinity;
#pragma unroll
    for (int other = 0; other < Layout<kRatio>::kTeams; ++other) {
      largest = maximum(largest, shared.largest[other][i]);
    }
    float total = 0;
    float sum = 0;
#pragma unroll
    for (int other = 0; other < Layout<kRatio>::kTeams; ++other) {
      const float weight = fast_exp(shared.largest[other][i] - largest);
      total += weight * shared.total[other][i];
      sum += weight * shared.sum[other][i];
    }
    shared.largest[0][i] = largest;
    shared.total[0][i] = total;
    shared.sum[0][i] = sum * fast_reciprocal(total);
  }
};

}  // namespace dsv4::pooling
