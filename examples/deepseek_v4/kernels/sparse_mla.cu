// Attention of each token's heads over the KV rows that it lists, with a sink. A row is both key and value.
#include "kernels/sparse_mla_specialized.hpp"

namespace dsv4::attention {

template <class Tiles>
struct ForwardShared {
  Tile<Tiles::kHeads, kChannels> q;
  Tile<Tiles::kHeads, Tiles::kSlots> weights;
  KvStages<Tiles> kv;
  float by_part[Tiles::kParts][Tiles::kHeads];  // Each part's largest score, and at the end its denominator.
};

// The softmax is online, in base 2: `total` and `result` are relative to the largest score so far.
template <class Tiles, bool kWithSink>
DSV4_DEVICE void attend(const Problem& problem, Index token, int first_head, bf16* out, float* log_sum) {
  auto& shared = shared_memory<ForwardShared<Tiles>>();
  const int heads = problem.heads - first_head;
  const int part = group_index() % Tiles::kParts;
  const int first_row = group_index() / Tiles::kParts * kGroupRows;
  const int first_slot = part * Tiles::kPartSlots;

  copy_rows<Tiles::kThreads>(shared.q, problem.q + (token * problem.heads + first_head) * problem.stride,
                             problem.stride, heads);
  Gather<Tiles> gather(problem, token);
  for (int stage = 0; stage < Tiles::kStages; ++stage) {
    gather.start_next(shared.kv);
  }

  float sink[kLaneRows];
  float largest[kLaneRows];
  float total[kLaneRows] = {};
  Product<Tiles::kPartChannels> result{};
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    const int row = first_row + product_row(r);
    if constexpr (kWithSink) {
      sink[r] = row < heads ? maximum(problem.sink[first_head + row] * kLog2E, kNoScore) : 0;
    } else {
      sink[r] = kNoScore;
    }
    largest[r] = sink[r];
  }

  for (int tile = 0; tile * Tiles::kSlots < problem.width; ++tile) {
    auto& kv = shared.kv.rows[tile % Tiles::kStages];
    const float* const mask = shared.kv.mask[tile % Tiles::kStages];
    wait_copies<Tiles::kStages - 1>();
    sync_tiles();

    Product<Tiles::kPartSlots> scores{};
    if (Tiles::scores(part)) {
      multiply_add<kChannels>(scores, rows_of(shared.q, first_row), rows_of(kv, first_slot));
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) {
        float best = -kInfinity;
#pragma unroll
        for (int c = 0; c < scores.kLaneColumns; ++c) {
          scores.values[r][c] =
              scores.values[r][c] * (kScale * kLog2E) + mask[first_slot + product_column(c)];
          best = maximum(best, scores.values[r][c]);
        }
        best = row_max(best);
        if (place_in_row() == 0) {
          shared.by_part[part][first_row + product_row(r)] = best;
        }
      }
    }
    sync_block();

#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const float before = largest[r];
#pragma unroll
      for (int other = 0; other < Tiles::kScoringParts; ++other) {
        largest[r] = maximum(largest[r], shared.by_part[other][first_row + product_row(r)]);
      }
      const float shrink = fast_exp2(before - largest[r]);
      total[r] *= shrink;
#pragma unroll
      for (float& value : result.values[r]) {
        value *= shrink;
      }
#pragma unroll
      for (float& score : scores.values[r]) {
        score = Tiles::scores(part) ? fast_exp2(score - largest[r]) : 0;
        total[r] += score;
      }
    }
    if (Tiles::scores(part)) {
      store_product(shared.weights, first_row, first_slot, scores);
    }
    sync_tiles();

    multiply_add<Tiles::kSlots>(result, rows_of(shared.weights, first_row),
                                columns_of(kv, part * Tiles::kPartChannels));
    sync_block();
    gather.start_next(shared.kv);
  }

#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    total[r] = row_sum(total[r]);
    if (place_in_row() == 0) {
      shared.by_part[part][first_row + product_row(r)] = total[r];
    }
  }
  sync_block();
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    const int row = first_row + product_row(r);
    float denominator = fast_exp2(sink[r] - largest[r]);
#pragma unroll
    for (int other = 0; other < Tiles::kScoringParts; ++other) {
      denominator += shared.by_part[other][row];
    }
    const float factor = fast_reciprocal(denominator);
#pragma unroll
    for (float& value : result.values[r]) {
      value *= factor;
    }
    const Index head = token * problem.heads + first_head + row;
    store_row(out + head * kChannels + part * Tiles::kPartChannels, row < heads, result.values[r]);
    if (row < heads && part == 0 && place_in_row() == 0) {
      log_sum[head] = (largest[r] + fast_log2(denominator)) * kLn2;
    }
  }
}

template <class Tiles>
DSV4_KERNEL(Tiles::kThreads)
void sparse_mla_kernel(const Problem problem, bf16* out, float* log_sum) {
  attend<Tiles, true>(problem, block_x(), block_y() * Tiles::kHeads, out, log_sum);
}

template <class Tiles>
DSV4_KERNEL(Tiles::kThreads)
void sparse_mla_split_kernel(const Problem problem, const Results parts, int slots) {
  const int token = block_x() / parts.splits;
  const int split = block_x() % parts.splits;
  const Index row = (split * problem.tokens + token) * problem.heads;
  attend<Tiles, false>(slots_of(problem, token, split * slots, slots), 0, block_y() * Tiles::kHeads,
                       parts.out + row * kChannels, parts.log_sum + row);
  // An empty split never waits for q, and that copy must not outlive the block's shared memory.
  wait_copies<0>();
}

template <class Tiles>
struct Forward {
  using Shared = ForwardShared<Tiles>;
  static constexpr bool kSuits = Tiles::kWholeGroups;

  static void run(Stream stream, const Problem& problem, const Results& results) {
    const Grid grid{problem.tokens * results.splits, ceil_div(problem.heads, Tiles::kHeads)};
    if (results.splits == 1) {
      launch<sparse_mla_kernel<Tiles>, Tiles::kThreads, Shared>(stream, grid, problem, results.out,
                                                                results.log_sum);
    } else {
      launch<sparse_mla_split_kernel<Tiles>, Tiles::kThreads, Shared>(
          stream, grid, problem, results, split_slots<Tiles>(problem, results.splits));
    }
  }
};

template <>
struct Forward<SpecializedLayout> {
  using Shared = SpecializedShared;
  static constexpr bool kSuits = kGroupWaves == 4;

  static void run(Stream stream, const Problem& problem, const Results& results) {
    attend_specialized(stream, problem, results);
  }
};

using ForwardVariants =
    Variants<Forward, SpecializedLayout, Layout<64, 64, 2>, Layout<64, 64, 1>, Layout<64, 32, 4>,
             Layout<16, 32, 1>, Layout<32, 16, 1>, Layout<16, 16, 2>, Layout<64, 16, 2>>;

inline Results checked_results(const Problem& problem, Tensor<bf16, 3> out, Tensor<float, 2> log_sum) {
  return {checked(out, {problem.tokens, problem.heads, kChannels}),
          checked(log_sum, {problem.tokens, problem.heads}), 1};
}

}  // namespace dsv4::attention

std::vector<dsv4::MlaTiles> dsv4::sparse_mla_tiles() { return attention::ForwardVariants::built(); }

void dsv4::sparse_mla(Stream stream, Input<bf16, 3> q, Input<bf16, 2> kv, Input<std::int32_t, 2> indices,
                      Input<float, 1> sink, MlaTiles tiles, Tensor<bf16, 3> out, Tensor<float, 2> log_sum) {
  using namespace attention;
  const Problem problem = checked_problem(q, kv, indices, sink);
  ForwardVariants::run(tiles, stream, problem, checked_results(problem, out, log_sum));
}

void dsv4::sparse_mla_split(Stream stream, Input<bf16, 3> q, Input<bf16, 2> kv,
                            Input<std::int32_t, 2> indices, Input<float, 1> sink, MlaTiles tiles,
                            Tensor<bf16, 4> parts, Tensor<float, 3> part_log_sums, Tensor<bf16, 3> out,
                            Tensor<float, 2> log_sum) {
  using namespace attention;
  const Problem problem = checked_problem(q, kv, indices, sink);
  const int splits = checked_size("the number of splits", parts.shape[0], 1, kMostSplits);
  const Results partial{checked(parts, {splits, problem.tokens, problem.heads, kChannels}),
                        checked(part_log_sums, {splits, problem.tokens, problem.heads}), splits};
  const Results whole = checked_results(problem, out, log_sum);
  ForwardVariants::run(tiles, stream, problem, splits == 1 ? whole : partial);
  if (splits > 1) {
    combine_splits(stream, problem, partial, whole);
  }
}
