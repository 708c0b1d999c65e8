// Each token's experts, chosen by score or looked up by token id, and their weights. A wave serves a token.
#include "kernels/kernels.hpp"
#include "kernels/ranking.hpp"

namespace dsv4::routing {

constexpr int kThreads = 128;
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
  return square_root(maximum(logit, 0) + 2 * z * series);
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
    to.weights[token * to.chosen + lane_index()] = to.scale * score / (total + 1e-20F);
  }
}

DSV4_KERNEL(kThreads)
void router_top_k_kernel(const float* logits, const float* bias, Choices to) {
  const Index token = grid_thread_index<kThreads>() / kLanes;
  Rank ranks[kMostExperts / kLanes];
#pragma unroll
  for (int i = 0; i < kMostExperts / kLanes; ++i) {
    const int expert = i * kLanes + lane_index();
    const bool exists = token < to.tokens && expert < to.available;
    ranks[i] = exists ? rank_of(expert_score(logits[token * to.available + expert]) + bias[expert], expert)
                      : kNoRank;
  }
  int mine = -1;
  for (int choice = 0; choice < to.chosen; ++choice) {
    Rank best = kNoRank;
#pragma unroll
    for (const Rank rank : ranks) {
      best = better(best, rank);
    }
#pragma unroll
    for (int mask = 1; mask < kLanes; mask *= 2) {
      best = better(best, shuffle_rank(best, mask));
    }
#pragma unroll
    for (Rank& rank : ranks) {
      rank = index_of(rank) == index_of(best) ? kNoRank : rank;
    }
    mine = lane_index() == choice ? index_of(best) : mine;
  }
  weigh(to, logits, token, mine);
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
  launch<router_top_k_kernel, kThreads>(stream, {ceil_div(to.tokens * kLanes, kThreads)}, checked(logits),
                                        checked(bias, {to.available}), to);
}

void dsv4::router_hash(Stream stream, Input<float, 2> logits, Input<std::int32_t, 1> tokens,
                       Input<std::int32_t, 2> table, float scale, Tensor<std::int32_t, 2> experts,
                       Tensor<float, 2> weights) {
  using namespace routing;
  const Choices to = checked_choices(logits, scale, experts, weights);
  const Index vocabulary = table.shape[0];
  launch<router_hash_kernel, kThreads>(stream, {ceil_div(to.tokens * kLanes, kThreads)}, checked(logits),
                                       checked(tokens, {to.tokens}), checked(table, {vocabulary, to.chosen}),
                                       vocabulary, to);
}
