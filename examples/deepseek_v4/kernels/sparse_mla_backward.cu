// The gradients of sparse MLA. With weights P recomputed from log_sum, and delta = d_out . out:
//
//   dS = scale * P * (d_out . kv - delta)      d_q = dS kv      d_kv += dS^T q + P^T d_out
//   d_sink = -(the sum over tokens of exp(sink - log_sum) * delta)
#include <algorithm>

#include "kernels/sparse_mla_kv_sum.hpp"

namespace dsv4::attention {

constexpr int kSumThreads = 256;
constexpr int kDeltaLanes = 32;

DSV4_KERNEL(kSumThreads)
void sparse_mla_delta_kernel(const bf16* out, const bf16* d_out, float* delta, Index rows) {
  const Index row = grid_thread_index<kSumThreads>() / kDeltaLanes;
  float sum = 0;
  if (row < rows) {
#pragma unroll
    for (int first = 0; first < kChannels; first += kDeltaLanes * kVector) {
      const Index offset = row * kChannels + first + thread_index() % kDeltaLanes * kVector;
      sum += dot(load(out + offset), load(d_out + offset));
    }
  }
  sum = lane_sum<kDeltaLanes>(sum);
  if (row < rows && thread_index() % kDeltaLanes == 0) {
    delta[row] = sum;
  }
}

struct SinkShared {
  float sums[kSumThreads / kLanes];
};

DSV4_KERNEL(kSumThreads)
void sparse_mla_sink_kernel(const Problem problem, const float* log_sum, const float* delta, float* d_sink) {
  const int head = block_x();
  float sum = 0;
  for (Index token = thread_index(); token < problem.tokens; token += kSumThreads) {
    const Index i = token * problem.heads + head;
    sum -= fast_exp(problem.sink[head] - log_sum[i]) * delta[i];
  }
  sum = block_sum(sum, shared_memory<SinkShared>().sums);
  if (thread_index() == 0) {
    d_sink[head] = sum;
  }
}

template <class Tiles>
struct BackwardShared {
  Tile<Tiles::kHeads, kChannels> q;
  Tile<Tiles::kHeads, kChannels> d_out;
  Tile<Tiles::kHeads, Tiles::kSlots> weights;
  Tile<Tiles::kHeads, Tiles::kSlots> d_scores;
  KvStages<Tiles> kv;
};

// Writes the terms of a tile's slots, summed over the block's heads. `terms` points at the tile's first slot.
template <class Tiles>
DSV4_DEVICE void write_terms(BackwardShared<Tiles>& shared, const Problem& problem, Index token, int tile,
                             bf16* terms) {
  constexpr int kPiece = 64;
  const int group = group_index();
  for (int first_slot = 0; first_slot < Tiles::kSlots; first_slot += kGroupRows) {
    bool used[kLaneRows];
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      used[r] = problem.row_in(token, tile * Tiles::kSlots + first_slot + product_row(r)) >= 0;
    }
    for (int channel = group * kPiece; channel < kChannels; channel += Tiles::kGroups * kPiece) {
      Product<kPiece> piece{};
      multiply_add<Tiles::kHeads>(piece, columns_of(shared.d_scores, first_slot),
                                  columns_of(shared.q, channel));
      multiply_add<Tiles::kHeads>(piece, columns_of(shared.weights, first_slot),
                                  columns_of(shared.d_out, channel));
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) {
        store_row(terms + (first_slot + product_row(r)) * kChannels + channel, used[r], piece.values[r]);
      }
    }
  }
}

template <class Tiles>
DSV4_KERNEL(Tiles::kThreads)
void sparse_mla_backward_kernel(const Problem problem, const Chunk chunk, const bf16* d_out,
                                const float* log_sum, const float* delta, bf16* d_q) {
  auto& shared = shared_memory<BackwardShared<Tiles>>();
  const Index token = chunk.first + block_x();
  const Index first_head = token * problem.heads + block_y() * Tiles::kHeads;
  const int heads = problem.heads - block_y() * Tiles::kHeads;
  const int part = group_index() % Tiles::kParts;
  const int first_row = group_index() / Tiles::kParts * kGroupRows;
  const int first_slot = part * Tiles::kPartSlots;
  bf16* const terms =
      chunk.terms + (Index{block_x()} * chunk.head_blocks + block_y()) * problem.width * kChannels;

  copy_rows<Tiles::kThreads>(shared.q, problem.q + first_head * problem.stride, problem.stride, heads);
  copy_rows<Tiles::kThreads>(shared.d_out, d_out + first_head * kChannels, kChannels, heads);
  Gather<Tiles> gather(problem, token);
  for (int stage = 0; stage < Tiles::kStages; ++stage) {
    gather.start_next(shared.kv);
  }

  float log2_sums[kLaneRows];
  float deltas[kLaneRows];
  Product<Tiles::kPartChannels> result{};
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    const int row = first_row + product_row(r);
    log2_sums[r] = row < heads ? log_sum[first_head + row] * kLog2E : 0;
    deltas[r] = row < heads ? delta[first_head + row] : 0;
  }

  for (int tile = 0; tile * Tiles::kSlots < problem.width; ++tile) {
    auto& kv = shared.kv.rows[tile % Tiles::kStages];
    const float* const mask = shared.kv.mask[tile % Tiles::kStages];
    wait_copies<Tiles::kStages - 1>();
    sync_tiles();

    if (Tiles::scores(part)) {
      Product<Tiles::kPartSlots> weights{};
      Product<Tiles::kPartSlots> d_scores{};
      multiply_add<kChannels>(weights, rows_of(shared.q, first_row), rows_of(kv, first_slot));
      multiply_add<kChannels>(d_scores, rows_of(shared.d_out, first_row), rows_of(kv, first_slot));
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) {
#pragma unroll
        for (int c = 0; c < weights.kLaneColumns; ++c) {
          const float score = weights.values[r][c] * (kScale * kLog2E) + mask[first_slot + product_column(c)];
          weights.values[r][c] = fast_exp2(score - log2_sums[r]);
          d_scores.values[r][c] = kScale * weights.values[r][c] * (d_scores.values[r][c] - deltas[r]);
        }
      }
      store_product(shared.weights, first_row, first_slot, weights);
      store_product(shared.d_scores, first_row, first_slot, d_scores);
    }
    sync_tiles();

    multiply_add<Tiles::kSlots>(result, rows_of(shared.d_scores, first_row),
                                columns_of(kv, part * Tiles::kPartChannels));
    sync_block();
    // The terms need no KV row, so even with one stage the next tile arrives meanwhile.
    gather.start_next(shared.kv);
    write_terms(shared, problem, token, tile, terms + tile * Tiles::kSlots * kChannels);
  }

#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    const int row = first_row + product_row(r);
    bf16* const target = d_q + (first_head + row) * problem.stride;
    store_row(target + part * Tiles::kPartChannels, row < heads, result.values[r]);
    for (int pad = kChannels + place_in_row() * kVector; part == 0 && row < heads && pad < problem.stride;
         pad += 4 * kVector) {
      store_packed(target + pad, Packed{});
    }
  }
}

struct Gradients {
  const bf16* out;
  const float* log_sum;
  const bf16* d_out;
  float* delta;
  bf16* d_q;
  float* d_kv;
  float* d_sink;
};

template <class Tiles>
struct Backward {
  using Shared = BackwardShared<Tiles>;
  static constexpr bool kSuits = Tiles::kWholeGroups && Tiles::kSlots % kGroupRows == 0;

  static void run(Stream stream, const Problem& problem, const Gradients& g, Tensor<bf16, 4> terms,
                  Tensor<std::int32_t, 2> readers) {
    const int step = checked_size("the number of tokens in a chunk", terms.shape[0], 1, 1 << 24);
    const auto head_blocks = static_cast<int>(ceil_div(problem.heads, Tiles::kHeads));
    Chunk chunk{checked(terms, {step, head_blocks, problem.width, kChannels}),
                checked(readers, {problem.rows, step}), 0, 0, head_blocks};
    const Index rows = problem.tokens * problem.heads;
    launch<sparse_mla_delta_kernel, kSumThreads>(stream, {ceil_div(rows * kDeltaLanes, kSumThreads)}, g.out,
                                                 g.d_out, g.delta, rows);
    launch<sparse_mla_sink_kernel, kSumThreads, SinkShared>(stream, {problem.heads}, problem, g.log_sum,
                                                            g.delta, g.d_sink);
    do {  // With no tokens, one empty chunk still clears d_kv.
      chunk.count = static_cast<int>(std::min<Index>(step, problem.tokens - chunk.first));
      launch<sparse_mla_backward_kernel<Tiles>, Tiles::kThreads, Shared>(
          stream, {chunk.count, head_blocks}, problem, chunk, g.d_out, g.log_sum, g.delta, g.d_q);
      sum_kv_terms(stream, problem, chunk, g.d_kv);
      chunk.first += step;
    } while (chunk.first < problem.tokens);
  }
};

using BackwardVariants = Variants<Backward, Layout<64, 64, 1>, Layout<16, 16, 1>, Layout<16, 16, 2>,
                                  Layout<64, 16, 1>, Layout<64, 64, 2>>;

}  // namespace dsv4::attention

std::vector<dsv4::MlaTiles> dsv4::sparse_mla_backward_tiles() { return attention::BackwardVariants::built(); }

void dsv4::sparse_mla_backward(Stream stream, Input<bf16, 3> q, Input<bf16, 2> kv,
                               Input<std::int32_t, 2> indices, Input<float, 1> sink, Input<bf16, 3> out,
                               Input<float, 2> log_sum, Input<bf16, 3> d_out, MlaTiles tiles,
                               Tensor<float, 2> delta, Tensor<bf16, 4> terms, Tensor<std::int32_t, 2> readers,
                               Tensor<bf16, 3> d_q, Tensor<float, 2> d_kv, Tensor<float, 1> d_sink) {
  using namespace attention;
  const Problem problem = checked_problem(q, kv, indices, sink);
  const Gradients gradients{checked(out, {problem.tokens, problem.heads, kChannels}),
                            checked(log_sum, {problem.tokens, problem.heads}),
                            checked(d_out, out.shape),
                            checked(delta, log_sum.shape),
                            checked(d_q, q.shape),
                            checked(d_kv, kv.shape),
                            checked(d_sink, sink.shape)};
  BackwardVariants::run(tiles, stream, problem, gradients, terms, readers);
}
