// What the compressors' forward and backward kernels share: a pool row's softmax over its slots, by channel.
//
// An HCA row has its group's 128 tokens as slots. A CSA row has 8: the first halves of the group before, and
// the second halves of its own.
//
// A block takes a strip of 64 channels, and has 16 teams that each take 8 slots of it. So a team has a whole
// CSA row, while all teams share an HCA row and meet in shared memory.
#pragma once

#include "kernels/kernels.hpp"
#include "platform/quads.hpp"

namespace dsv4::pooling {

constexpr int kCsa = 4;
constexpr int kHca = 128;
constexpr int kStrip = 64;
constexpr int kTeamSlots = 8;
constexpr int kTeams = kHca / kTeamSlots;
constexpr int kTeamThreads = kStrip / kQuad;
constexpr int kThreads = kTeams * kTeamThreads;
// Stands for the largest of logits that are all -infinity. It is finite, so their weights are 0 and not NaN.
constexpr float kLowest = -0x1p126F;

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
  const int columns =
      checked_size("the number of columns of the bias", bias.shape[1], kStrip * halves, 1 << 16);
  return {checked(values, {values.shape[0], columns}),
          checked(logits, values.shape),
          checked(bias),
          values.shape[0],
          static_cast<int>(ratio),
          columns,
          columns / halves};
}

inline Grid grid_for(const Problem& problem, Index rows) {
  return {problem.width / kStrip, problem.ratio == kCsa ? ceil_div(rows, kTeams) : rows};
}

// Where a thread's slots lie.
template <int kRatio>
struct Place {
  const Problem& problem;
  int team = thread_index() / kTeamThreads;
  int channel = block_x() * kStrip + thread_index() % kTeamThreads * kQuad;
  int row = kRatio == kCsa ? block_y() * kTeams + team : block_y();

  DSV4_DEVICE bool in_complete_row() const { return (row + 1) * kRatio <= problem.tokens; }
  DSV4_DEVICE static bool in_group_before(int slot) { return kRatio == kCsa && slot < kCsa; }
  DSV4_DEVICE bool missing(int slot) const { return in_group_before(slot) && row == 0; }
  DSV4_DEVICE int in_group(int slot) const { return kRatio == kCsa ? slot % kCsa : team * kTeamSlots + slot; }

  // A missing slot gets the row's own group, which can be read, so that the loads need no branch.
  DSV4_DEVICE int group(int slot) const { return in_group_before(slot) && row > 0 ? row - 1 : row; }

  DSV4_DEVICE int bias_offset(int slot) const {
    return in_group(slot) * problem.columns + channel + (kRatio == kCsa && slot >= kCsa ? problem.width : 0);
  }

  DSV4_DEVICE Index offset(int slot) const {
    return Index{group(slot)} * (kRatio * problem.columns) + bias_offset(slot);
  }
  DSV4_DEVICE Index pool_offset() const { return Index{row} * problem.width + channel; }
};

// Over some slots of a channel: the largest logit, and with weights exp(logit - largest), their total and the
// weighted sum of the values.
template <class Channels>
struct Softmax {
  Channels largest;
  Channels total;
  Channels sum;
};

// With `logits_first` the values are read once the logits show that they count, so they arrive while the
// weights are computed. That is faster where a kernel has no stores to overlap its arithmetic with.
enum class Reading : std::uint8_t { together, logits_first };

// A thread's slots of a complete row.
struct Slots {
  PackedQuad values[kTeamSlots]{};
  Quad weights[kTeamSlots];
  Softmax<Quad> softmax{};

  template <int kRatio>
  DSV4_DEVICE Slots(const Place<kRatio>& place, Reading reading) {
    const Problem& problem = place.problem;
    PackedQuad logits[kTeamSlots];
#pragma unroll
    for (int slot = 0; slot < kTeamSlots; ++slot) {
      logits[slot] = load_quad(problem.logits + place.offset(slot));
      weights[slot] = load_quad(problem.bias + place.bias_offset(slot));
    }
    bool any_weight = false;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      softmax.largest[i] = kLowest;
#pragma unroll
      for (int slot = 0; slot < kTeamSlots; ++slot) {
        weights[slot][i] = place.missing(slot) ? -kInfinity : weights[slot][i] + logits[slot][i];
        softmax.largest[i] = maximum(softmax.largest[i], weights[slot][i]);
      }
      any_weight |= softmax.largest[i] > kLowest;
    }
    if (reading == Reading::together || any_weight) {
#pragma unroll
      for (int slot = 0; slot < kTeamSlots; ++slot) {
        values[slot] = load_quad(problem.values + place.offset(slot));
      }
    }
#pragma unroll
    for (int slot = 0; slot < kTeamSlots; ++slot) {
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        weights[slot][i] = fast_exp(weights[slot][i] - softmax.largest[i]);
        softmax.total[i] += weights[slot][i];
      }
    }
#pragma unroll
    for (int slot = 0; slot < kTeamSlots; ++slot) {
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        softmax.sum[i] += weights[slot][i] * values[slot][i];
      }
    }
  }
};

// Where the teams of an HCA row meet.
struct Meeting {
  Softmax<Quad[kTeams][kTeamThreads]> teams;

  // The whole block calls it. Thread i < kStrip gets the row's softmax for channel i of the strip.
  DSV4_DEVICE Softmax<float> merge(const Softmax<Quad>& own) {
    const int team = thread_index() / kTeamThreads;
    const int member = thread_index() % kTeamThreads;
    teams.largest[team][member] = own.largest;
    teams.total[team][member] = own.total;
    teams.sum[team][member] = own.sum;
    sync_block();
    Softmax<float> row{-kInfinity, 0, 0};
    if (thread_index() < kStrip) {
      const int quad = thread_index() / kQuad;
      const int i = thread_index() % kQuad;
#pragma unroll
      for (int other = 0; other < kTeams; ++other) {
        row.largest = maximum(row.largest, teams.largest[other][quad][i]);
      }
#pragma unroll
      for (int other = 0; other < kTeams; ++other) {
        const float weight = fast_exp(teams.largest[other][quad][i] - row.largest);
        row.total += weight * teams.total[other][quad][i];
        row.sum += weight * teams.sum[other][quad][i];
      }
    }
    return row;
  }
};

}  // namespace dsv4::pooling
