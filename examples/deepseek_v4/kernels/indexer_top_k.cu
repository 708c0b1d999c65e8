// Each query's best keys, found a chunk of keys at a time: score the chunk, then merge it into the list so
// far.
#include <algorithm>

#include "kernels/kernels.hpp"
#include "kernels/ranking.hpp"

namespace dsv4::selection {

// A wave keeps a query's list in registers, and sorts with a bitonic network. Place p is in lane p /
// kLaneRanks, so that most of the network's steps stay inside a lane.
constexpr int kThreads = 64;
constexpr int kLevels = 9;
constexpr int kListLength = 1 << kLevels;
constexpr int kLaneRanks = kListLength / kLanes;

using List = Rank[kLaneRanks];

// Orders each place p with p ^ kMask, the better rank first. kBit is the highest bit of kMask.
template <int kMask, int kBit>
DSV4_DEVICE void order_pairs(List& list) {
  List others;
#pragma unroll
  for (int i = 0; i < kLaneRanks; ++i) {
    others[i] = list[i ^ (kMask % kLaneRanks)];
    if constexpr (kMask >= kLaneRanks) {
      others[i] = shuffle_rank(others[i], kMask / kLaneRanks);
    }
  }
#pragma unroll
  for (int i = 0; i < kLaneRanks; ++i) {
    const bool first = kBit < kLaneRanks ? (i & kBit) == 0 : (lane_index() & kBit / kLaneRanks) == 0;
    list[i] = (list[i] > others[i]) == first ? list[i] : others[i];
  }
}

// Sorts each run of kRun places that falls and then rises, or is a rotation of such a run.
template <int kRun>
DSV4_DEVICE void sort_bitonic(List& list) {
  if constexpr (kRun > 1) {
    order_pairs<kRun / 2, kRun / 2>(list);
    sort_bitonic<kRun / 2>(list);
  }
}

template <int kRun>
DSV4_DEVICE void sort_runs(List& list) {
  if constexpr (kRun > 1) {
    sort_runs<kRun / 2>(list);
    order_pairs<kRun - 1, kRun / 2>(list);
    sort_bitonic<kRun / 2>(list);
  }
}

// Merges the scores of keys first_key to first_key + count into lists of `length`, which begin with key 0.
DSV4_KERNEL(kThreads)
void top_k_merge_kernel(const float* chunk, float* scores, std::int32_t* indices, Index queries, int count,
                        int first_key, int length) {
  const Index query = grid_thread_index<kThreads>() / kLanes;
  if (query >= queries) {
    return;
  }
  const Index first_place = query * length + lane_index() * kLaneRanks;
  const int places = length - lane_index() * kLaneRanks;
  List best;
#pragma unroll
  for (int i = 0; i < kLaneRanks; ++i) {
    const int index = first_key > 0 && i < places ? indices[first_place + i] : -1;
    best[i] = index >= 0 ? rank_of(scores[first_place + i], index) : kNoRank;
  }
  for (int first = 0; first < count; first += kListLength) {
    List piece;
    float any_seen = 0;
#pragma unroll
    for (int i = 0; i < kLaneRanks; ++i) {
      const int key = first + i * kLanes + lane_index();
      const float score = key < count ? chunk[query * count + key] : -kInfinity;
      piece[i] = score > -kInfinity ? rank_of(score, first_key + key) : kNoRank;
      any_seen = score > -kInfinity ? 1 : any_seen;
    }
    if (lane_max<kLanes>(any_seen) == 0) {
      continue;
    }
    sort_runs<kListLength>(piece);
    // Against the reversed piece, the better of each pair are the best of both lists, as a bitonic run.
#pragma unroll
    for (int i = 0; i < kLaneRanks; ++i) {
      best[i] = better(best[i], shuffle_rank(piece[kLaneRanks - 1 - i], kLanes - 1));
    }
    sort_bitonic<kListLength>(best);
  }
#pragma unroll
  for (int i = 0; i < kLaneRanks; ++i) {
    if (i < places) {
      scores[first_place + i] = score_of(best[i]);
      indices[first_place + i] = index_of(best[i]);
    }
  }
}

}  // namespace dsv4::selection

void dsv4::indexer_top_k(Stream stream, Input<bf16, 3> queries, Input<bf16, 2> keys, Input<float, 2> weights,
                         Index q_offset, OptionalInput<std::int32_t, 1> position, Tensor<float, 2> chunk,
                         Tensor<float, 2> scores, Tensor<std::int32_t, 2> indices) {
  using namespace selection;
  const Index rows = queries.shape[0];
  const int length = checked_size("the number of keys to choose", indices.shape[1], 1, kListLength);
  const int step = checked_size("the number of keys in a chunk", chunk.shape[1], 1, 1 << 24);
  require(keys.shape[0] <= 1 << 30, "there are ", keys.shape[0], " keys, but at most 2^30 can be indexed");
  const auto key_count = static_cast<int>(keys.shape[0]);
  checked(keys, {key_count, 128});
  checked(chunk, {rows, step});
  checked(scores, {rows, length});
  checked(indices, {rows, length});
  int first = 0;
  do {  // With no keys, one merge still writes the padding.
    const int count = std::min(step, key_count - first);
    indexer_scores(stream, queries, {keys.data + Index{first} * 128, {count, 128}}, weights,
                   q_offset - 4 * Index{first}, position, {chunk.data, {rows, count}});
    launch<top_k_merge_kernel, kThreads>(stream, {ceil_div(rows * kLanes, kThreads)}, chunk.data, scores.data,
                                         indices.data, rows, count, first, length);
    first += step;
  } while (first < key_count);
}
