// Each token's experts, chosen by score or looked up by token id, and their weights. A wave serves a token.
#include "kernels/kernels.hpp"
#include "kernels/ranking.hpp"

namespace dsv4::routing {

constexpr int kThreads = 256;
constexpr int kWaves = kThreads / kLanes;
constexpr int kMostExperts = 512;
constexpr int kMostChosen = 32;

// sqrt(softplus(logit))
DSV4_DEVICE float expert_score(float logit) {
  // ln(1 + y) = 2 atanh(y / (2 + y)). The series keeps the precision of a tiny y, which 1 + y would lose.
  const float y = fast_exp(minimum(logit, -logit));
  const float z = y * fast_reciprocal(2 + y);
  float series = 0;
#pragma unroll
  for (int n = 15; n > 0; n -= 2) {
    series = series * (z * z) + 1 / static_cast<float>(n);
  }
  return fast_square_root(maximum(logit, 0) + 2 * z * series);
}

struct Choices {
  std::int32_t* experts;
  float* weights;
  Index tokens;
  int available;
  int chosen;
  float scale;
};

// Lane i passes the token's choice i.
DSV4_DEVICE void weigh(const Choices& to, const float* logits, Index token, int expert) {
  const bool known = expert >= 0 && expert < to.available;
  const float score = known ? expert_score(logits[token * to.available + expert]) : 0;
  const float total = lane_sum<kMostChosen>(score);
  if (token < to.tokens && lane_index() < to.chosen) {
    to.experts[token * to.chosen + lane_index()] = expert;
    to.weights[token * to.chosen + lane_index()] = to.scale * score * fast_reciprocal(total + 1e-20F);
  }
}

// A wave's experts that may be among its token's best.
template <int kExperts>
struct Shortlist {
  Rank ranks[kExperts];
  std::int32_t best[kMostChosen];
  std::int32_t count;
};

template <int kExperts>
struct Shared {
  Shortlist<kExperts> waves[kWaves];
};

// A key that the wave's best `count` keys reach, and seldom many more. The key 0 stands for no expert.
template <int kKeys>
DSV4_DEVICE std::uint32_t threshold(const std::uint32_t (&keys)[kKeys], int count) {
  std::uint32_t own = 0;
#pragma unroll
  for (const std::uint32_t key : keys) {
    own = key > own ? key : own;
  }
  std::uint32_t largest = 0;
#pragma unroll 1
  for (int round = 0; round < count; ++round) {
    largest = wave_max(own);
    own = own == largest ? 0 : own;
  }
  return largest > 0 ? largest : 1;
}

// For up to kExperts experts.
template <int kExperts>
DSV4_KERNEL(kThreads, 4)
void router_top_k_kernel(const float* logits, const float* bias, Choices to) {
  constexpr int kKeys = kExperts / kLanes;
  const int wave = wave_index();
  auto& list = shared_memory<Shared<kExperts>>().waves[wave];
  const Index token = Index{block_x()} * kWaves + wave;
  const int available = token < to.tokens ? to.available : 0;
  const float* const row = logits + token * available;

  // All loads come first, so that the wave waits for memory once.
  float own_logits[kKeys];
  float biases[kKeys];
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
    const int expert = i * kLanes + lane_index();
    own_logits[i] = expert < available ? row[expert] : 0;
    biases[i] = expert < available ? bias[expert] : 0;
  }
  if (lane_index() == 0) {
    list.count = 0;
  }
  sync_wave();
  std::uint32_t keys[kKeys];
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
    // A NaN counts as the best score, so that it shows in the weights.
    const std::uint32_t key = key_of(minimum(expert_score(own_logits[i]) + biases[i], kInfinity));
    keys[i] = i * kLanes + lane_index() < available ? key : 0;
  }

  const std::uint32_t least = threshold(keys, to.chosen);
  int own_count = 0;
#pragma unroll
  for (const std::uint32_t key : keys) {
    own_count += key >= least ? 1 : 0;
  }
  // The order of the list varies, but a rank's place among the others does not.
  int next = atomic_add(&list.count, own_count);
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
    if (keys[i] >= least) {
      list.ranks[next++] = rank_of(keys[i], i * kLanes + lane_index());
    }
  }
  sync_wave();
  const int count = list.count;
  for (int i = lane_index(); i < count; i += kLanes) {
    int place = 0;
#pragma unroll 4
    for (int other = 0; other < count; ++other) {
      place += list.ranks[other] > list.ranks[i] ? 1 : 0;
    }
    if (place < to.chosen) {
      list.best[place] = index_of(list.ranks[i]);
    }
  }
  sync_wave();
  weigh(to, logits, token, token < to.tokens && lane_index() < to.chosen ? list.best[lane_index()] : -1);
}

template <int kExperts>
void launch_top_k(Stream stream, const float* logits, const float* bias, const Choices& to) {
  launch<router_top_k_kernel<kExperts>, kThreads, Shared<kExperts>>(stream, {ceil_div(to.tokens, kWaves)},
                                                                    logits, bias, to);
}

DSV4_KERNEL(kThreads)
void router_hash_kernel(const float* logits, const std::int32_t* ids, const std::int32_t* table,
                        Index vocabulary, Choices to) {
  const Index token = grid_thread_index<kThreads>() / kLanes;
  const Index id = token < to.tokens && lane_index() < to.chosen ? ids[token] : -1;
  weigh(to, logits, token, id >= 0 && id < vocabulary ? table[id * to.chosen + lane_index()] : -1);
}

inline Choices checked_choices(Input<float, 2> logits, float scale, Tensor<std::int32_t, 2> experts,
                               Tensor<float, 2> weights) {
  const Index tokens = logits.shape[0];
  const int available = checked_size("the number of experts", logits.shape[1], 1, kMostExperts);
  const int chosen = checked_size("the number of experts for each token", experts.shape[1], 1,
                                  available < kMostChosen ? available : kMostChosen);
  return {checked(experts, {tokens, chosen}),
          checked(weights, {tokens, chosen}),
          tokens,
          available,
          chosen,
          scale};
}

}  // namespace dsv4::routing

void dsv4::router_top_k(Stream stream, Input<float, 2> logits, Input<float, 1> bias, float scale,
                        Tensor<std::int32_t, 2> experts, Tensor<float, 2> weights) {
  using namespace routing;
  const Choices to = checked_choices(logits, scale, experts, weights);
  const auto launcher =
      to.available <= kMostExperts / 2 ? launch_top_k<kMostExperts / 2> : launch_top_k<kMostExperts>;
  launcher(stream, checked(logits), checked(bias, {to.available}), to);
}

void dsv4::router_hash(Stream stream, Input<float, 2> logits, Input<std::int32_t, 1> tokens,
                       Input<std::int32_t, 2> table, float scale, Tensor<std::int32_t, 2> experts,
                       Tensor<float, 2> weights) {
  using namespace routing;
  const Choices to = checked_choices(logits, scale, experts, weights);
  const Index vocabulary = table.shape[0];
  launch<router_hash_kernel, kThreads>(stream, {ceil_div(to.tokens, kWaves)}, checked(logits),
                                       checked(tokens, {to.tokens}), checked(table, {vocabulary, to.chosen}),
                                       vocabulary, to);
}
