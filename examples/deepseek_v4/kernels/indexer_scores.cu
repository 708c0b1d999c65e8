// The indexer's scores: the sum over heads of weight * max(0, query . key).
#include "kernels/kernels.hpp"
#include "platform/multiply.hpp"

namespace dsv4::scoring {

constexpr int kHeads = 64;
constexpr int kChannels = 128;
constexpr int kRatio = 4;
// A group serves one query. Its product has keys for rows and heads for columns, so the sum is a row's.
constexpr int kQueries = kGroupWaves == 4 ? 4 : 2;
constexpr int kThreads = kQueries * kGroupThreads;
constexpr int kTileKeys = kGroupWaves == 4 ? 64 : 32;
constexpr int kBlockKeys = 1024;

struct Shared {
  Tile<kHeads, kChannels> queries[kQueries];
  Tile<kTileKeys, kChannels> keys[2];
};

DSV4_KERNEL(kThreads)
void indexer_scores_kernel(const bf16* queries, const bf16* keys, const float* weights,
                           const std::int32_t* position, float* scores, Index query_count, Index key_count,
                           int heads, Index q_offset) {
  auto& shared = shared_memory<Shared>();
  // Later queries see more keys, so they start first.
  const Index first_query = ((query_count - 1) / kQueries - block_x()) * kQueries;
  const Index first_key = Index{block_y()} * kBlockKeys;
  const int count = static_cast<int>(key_count - first_key < kBlockKeys ? key_count - first_key : kBlockKeys);
  const Index offset = q_offset + (position != nullptr ? *position : 0) - kRatio * first_key;
  const auto seen_by = [&](Index query) {
    const Index seen = (query + offset + 1) / kRatio;
    return static_cast<int>(seen < 0 ? 0 : (seen < count ? seen : count));
  };
  const int group = group_index();
  const Index query = first_query + group;
  const bool exists = query < query_count;
  const int seen = exists ? seen_by(query) : 0;
  const int block_sees = seen_by(first_query + kQueries - 1);
  keys += first_key * kChannels;
  scores += query * key_count + first_key;

  for (int key = seen + thread_index() % kGroupThreads; exists && key < count; key += kGroupThreads) {
    scores[key] = -kInfinity;
  }
  if (block_sees == 0) {
    return;
  }

#pragma unroll
  for (int i = 0; i < kQueries; ++i) {
    const bool present = first_query + i < query_count;
    copy_rows<kThreads>(shared.queries[i], queries + (present ? first_query + i : 0) * heads * kChannels,
                        kChannels, present ? heads : 0);
  }
  const auto fetch = [&](int key) {
    if (key < block_sees) {
      copy_rows<kThreads>(shared.keys[key / kTileKeys % 2], keys + key * kChannels, kChannels, count - key);
    }
    commit_copies();
  };
  fetch(0);
  float head_weights[kHeads / 4];
#pragma unroll
  for (int c = 0; c < kHeads / 4; ++c) {
    head_weights[c] = exists && product_column(c) < heads ? weights[query * heads + product_column(c)] : 0;
  }

  for (int first = 0; first < block_sees; first += kTileKeys) {
    wait_copies<0>();
    sync_tiles();
    fetch(first + kTileKeys);
    for (int row = 0; row < kTileKeys; row += kGroupRows) {
      Product<kHeads> dots{};
      multiply_add<kChannels>(dots, rows_of(shared.keys[first / kTileKeys % 2], row),
                              rows_of(shared.queries[group]));
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) {
        float score = 0;
#pragma unroll
        for (int c = 0; c < kHeads / 4; ++c) {
          score += head_weights[c] * maximum(dots.values[r][c], 0);
        }
        score = row_sum(score);
        if (const int key = first + row + product_row(r); place_in_row() == 0 && key < seen) {
          scores[key] = score;
        }
      }
    }
  }
}

}  // namespace dsv4::scoring

void dsv4::indexer_scores(Stream stream, Input<bf16, 3> queries, Input<bf16, 2> keys, Input<float, 2> weights,
                          Index q_offset, OptionalInput<std::int32_t, 1> position, Tensor<float, 2> scores) {
  using namespace scoring;
  const Index query_count = queries.shape[0];
  const Index key_count = keys.shape[0];
  const int heads = checked_size("the number of heads", queries.shape[1], 1, kHeads);
  launch<indexer_scores_kernel, kThreads, Shared>(
      stream, {ceil_div(query_count, kQueries), ceil_div(key_count, kBlockKeys)},
      checked(queries, {query_count, heads, kChannels}), checked(keys, {key_count, kChannels}),
      checked(weights, {query_count, heads}), checked(position, {1}),
      checked(scores, {query_count, key_count}), query_count, key_count, heads, q_offset);
}
