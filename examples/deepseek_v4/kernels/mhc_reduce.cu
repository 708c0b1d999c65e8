// The second half of a site's statistics: adds up the slices, and turns the sums into pre, post and comb.
#include "kernels/kernels.hpp"
#include "platform/device.hpp"

namespace dsv4::mhc_coefficients {

constexpr int kThreads = 128;
constexpr int kTokenLanes = 32;
constexpr int kSinkhornIterations = 20;
constexpr float kFloor = 1e-6F;

struct Statistics {
  const float* dots;
  const float* squares;
  Index tokens;
  int slices;
  int length;
  float epsilon;
};

// Output n of a token's normalised statistics, with the slices added in ascending order.
template <int kOutputs>
DSV4_DEVICE float statistic(const Statistics& from, Index token, int n) {
  float dot = 0;
  float square = 0;
#pragma unroll 16
  for (int slice = 0; slice < from.slices; ++slice) {
    dot += from.dots[(slice * from.tokens + token) * kOutputs + n];
    square += from.squares[slice * from.tokens + token];
  }
  return dot * inverse_rms(square, from.length, from.epsilon);
}

// Lane 4j + i of 16 passes logit [j][i], and gets comb[j][i].
DSV4_DEVICE float sinkhorn(float logit) {
  float c = fast_exp(logit - lane_max<4>(logit));
  c = c * fast_reciprocal(lane_sum<4>(c)) + kFloor;
  c *= fast_reciprocal(lane_sum<4, 4>(c) + kFloor);
  for (int i = 1; i < kSinkhornIterations; ++i) {
    c *= fast_reciprocal(lane_sum<4>(c) + kFloor);
    c *= fast_reciprocal(lane_sum<4, 4>(c) + kFloor);
  }
  return c;
}

// Of a token's lanes, 16 make comb, 4 pre and 4 post. The other 8 only keep the shuffles company.
DSV4_KERNEL(kThreads)
void mhc_reduce_kernel(Statistics from, const float* bias, const float* scale, float* pre, float* post,
                       float* comb) {
  const Index token = grid_thread_index<kThreads>() / kTokenLanes;
  const int lane = thread_index() % kTokenLanes;
  const bool active = token < from.tokens && lane < 24;
  const int n = (lane + 8) % 24;
  const float logit = active ? scale[n < 8 ? n / 4 : 2] * statistic<24>(from, token, n) + bias[n] : 0;
  const float mixed = sinkhorn(logit);
  if (!active) {
    return;
  }
  if (n < 4) {
    pre[token * 4 + n] = sigmoid(logit) + kFloor;
  } else if (n < 8) {
    post[token * 4 + n - 4] = 2 * sigmoid(logit);
  } else {
    comb[token * 16 + n - 8] = mixed;
  }
}

DSV4_KERNEL(kThreads)
void mhc_reduce_head_kernel(Statistics from, const float* bias, const float* scale, float* pre) {
  const Index i = grid_thread_index<kThreads>();
  const int n = thread_index() % 4;
  if (i < from.tokens * 4) {
    pre[i] = sigmoid(scale[0] * statistic<4>(from, i / 4, n) + bias[n]) + kFloor;
  }
}

inline Statistics checked_statistics(Input<float, 3> dots, Input<float, 2> squares, int outputs, Index length,
                                     float epsilon) {
  const int slices = mhc_slices(length);
  const Index tokens = dots.shape[1];
  return {checked(dots, {slices, tokens, outputs}),
          checked(squares, {slices, tokens}),
          tokens,
          slices,
          static_cast<int>(length),
          epsilon};
}

}  // namespace dsv4::mhc_coefficients

void dsv4::mhc_reduce(Stream stream, Input<float, 3> dots, Input<float, 2> squares, Input<float, 1> bias,
                      Input<float, 1> scale, Index length, float epsilon, Tensor<float, 2> pre,
                      Tensor<float, 2> post, Tensor<float, 3> comb) {
  using namespace mhc_coefficients;
  const Statistics from = checked_statistics(dots, squares, 24, length, epsilon);
  launch<mhc_reduce_kernel, kThreads>(
      stream, {ceil_div(from.tokens * kTokenLanes, kThreads)}, from, checked(bias, {24}), checked(scale, {3}),
      checked(pre, {from.tokens, 4}), checked(post, {from.tokens, 4}), checked(comb, {from.tokens, 4, 4}));
}

void dsv4::mhc_reduce_head(Stream stream, Input<float, 3> dots, Input<float, 2> squares, Input<float, 1> bias,
                           Input<float, 1> scale, Index length, float epsilon, Tensor<float, 2> pre) {
  using namespace mhc_coefficients;
  const Statistics from = checked_statistics(dots, squares, 4, length, epsilon);
  launch<mhc_reduce_head_kernel, kThreads>(stream, {ceil_div(from.tokens * 4, kThreads)}, from,
                                           checked(bias, {4}), checked(scale, {1}),
                                           checked(pre, {from.tokens, 4}));
}
