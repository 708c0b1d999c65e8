// Attention of each token's heads over the KV rows that it lists, with a sink. A row is both key and value.
#include "kernels/sparse_mla.hpp"

namespace dsv4::attention {

template <class Tiles>
struct ForwardShared {
  Tile<Tiles::kHeads, kChannels> q;
  Tile<Tiles::kHeads, Tiles::kSlots> weights;
  KvStages<Tiles> kv;
  float by_part[Tiles::kParts][Tiles::kHeads];  // Each part's largest score, and at the end its denominator.
};

// The softmax is online, in base 2: `total` and `result` are relative to the largest score so far.
template <class Tiles>
DSV4_KERNEL(Tiles::kThreads)
void sparse_mla_kernel(const Problem problem, bf16* out, float* log_sum) {
  auto& shared = shared_memory<ForwardShared<Tiles>>();
  const Index token = block_x();
  const int first_head = block_y() * Tiles::kHeads;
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
    // Finite, so that a sink of -infinity means no sink, and gives no NaN.
    sink[r] = row < heads ? maximum(problem.sink[first_head + row] * kLog2E, -0x1p126F) : 0;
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
struct Forward {
  using Shared = ForwardShared<Tiles>;
  static constexpr bool kSuits = Tiles::kWholeGroups;

  static void run(Stream stream, const Problem& problem, bf16* out, float* log_sum) {
    launch<sparse_mla_kernel<Tiles>, Tiles::kThreads, Shared>(
        stream, {problem.tokens, ceil_div(problem.heads, Tiles::kHeads)}, problem, out, log_sum);
  }
};

using ForwardVariants = Variants<Forward, Layout<64, 64, 2>, Layout<64, 64, 1>, Layout<64, 32, 4>,
                                 Layout<16, 32, 1>, Layout<32, 16, 1>, Layout<16, 16, 2>, Layout<64, 16, 2>>;

}  // namespace dsv4::attention

std::vector<dsv4::MlaTiles> dsv4::sparse_mla_tiles() { return attention::ForwardVariants::built(); }

void dsv4::sparse_mla(Stream stream, Input<bf16, 3> q, Input<bf16, 2> kv, Input<std::int32_t, 2> indices,
                      Input<float, 1> sink, MlaTiles tiles, Tensor<bf16, 3> out, Tensor<float, 2> log_sum) {
  using namespace attention;
  const Problem problem = checked_problem(q, kv, indices, sink);
  ForwardVariants::run(tiles, stream, problem, checked(out, {problem.tokens, problem.heads, kChannels}),
                       checked(log_sum, {problem.tokens, problem.heads}));
}
