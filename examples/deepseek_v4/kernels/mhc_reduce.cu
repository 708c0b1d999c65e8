// The second half of a site's statistics: adds up the slices, and turns the sums into pre, post and comb.
#include "kernels/kernels.hpp"
#include "platform/quads.hpp"

namespace dsv4::mhc_coefficients {

constexpr int kThreads = 256;
constexpr int kSiteOutputs = 24;  // 4 for pre, 4 for post and 16 for comb.
constexpr int kHeadOutputs = 4;
constexpr int kSinkhornIterations = 20;
constexpr float kFloor = 1e-6F;

// Of a block, which has a thread for each output of a token and one for its squares.
template <int kOutputs>
constexpr int kTokens = 192 / kOutputs;

struct Statistics {
  const float* dots;
  const float* squares;
  Index tokens;
  int slices;
  int length;
  float epsilon;
};

struct Shared {
  Quad logits[kTokens<kSiteOutputs>][4];
  float factors[kTokens<kHeadOutputs>];
};

// The whole block calls it. Thread i gets element i of the block's normalised statistics [kTokens, kOutputs],
// with the slices added in ascending order.
template <int kOutputs>
DSV4_DEVICE float statistic(const Statistics& from, Shared& shared) {
  constexpr int kDots = kTokens<kOutputs> * kOutputs;
  static_assert(kDots + kTokens<kOutputs> <= kThreads);
  const Index first_token = Index{block_x()} * kTokens<kOutputs>;
  const bool adds_dots = thread_index() < kDots;
  const int token = adds_dots ? thread_index() / kOutputs : thread_index() - kDots;
  const bool exists = token < kTokens<kOutputs> && first_token + token < from.tokens;
  float sum = 0;
  if (exists) {
    const float* term =
        adds_dots ? from.dots + first_token * kOutputs + thread_index() : from.squares + first_token + token;
    const Index stride = adds_dots ? from.tokens * kOutputs : from.tokens;
#pragma unroll 16
    for (int slice = 0; slice < from.slices; ++slice, term += stride) {
      sum += *term;
    }
    if (!adds_dots) {
      shared.factors[token] = inverse_rms(sum, from.length, from.epsilon);
    }
  }
  sync_block();
  return exists ? sum * shared.factors[token] : 0;
}

// The matrix stays as it is, and the iterations work on a factor for each row and column. Dividing a line by
// its sum plus kFloor turns its factor 1 / d into 1 / (s + kFloor * d), where s is its sum without that
// factor.
struct Lines {
  Quad divisors{{1, 1, 1, 1}};
  Quad factors{{1, 1, 1, 1}};

  template <class Element>
  DSV4_DEVICE void normalize(const Lines& across, const Element& element) {
#pragma unroll
    for (int line = 0; line < 4; ++line) {
      divisors[line] *= kFloor;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        divisors[line] += element(line, i) * across.factors[i];
      }
      factors[line] = fast_reciprocal(divisors[line]);
    }
  }
};

// One thread does a whole matrix, since 39 rounds of shuffles would take longer.
DSV4_DEVICE void sinkhorn(const Quad (&logits)[4], Quad* comb) {
  Quad c[4];
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    const Quad row = logits[j];
    const float largest = maximum(maximum(row[0], row[1]), maximum(row[2], row[3]));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      c[j][i] = fast_exp(row[i] - largest);
    }
    const float share = fast_reciprocal((c[j][0] + c[j][1]) + (c[j][2] + c[j][3]));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      c[j][i] = c[j][i] * share + kFloor;
    }
  }
  const auto by_row = [&](int j, int i) { return c[j][i]; };
  const auto by_column = [&](int i, int j) { return c[j][i]; };
  Lines rows;
  Lines columns;
  columns.normalize(rows, by_column);
#pragma unroll 1
  for (int iteration = 1; iteration < kSinkhornIterations; ++iteration) {
    rows.normalize(columns, by_row);
    columns.normalize(rows, by_column);
  }
#pragma unroll
  for (int j = 0; j < 4; ++j) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      c[j][i] *= rows.factors[j] * columns.factors[i];
    }
    comb[j] = c[j];
  }
}

DSV4_KERNEL(kThreads, 4)
void mhc_reduce_kernel(Statistics from, const float* bias, const float* scale, float* pre, float* post,
                       float* comb) {
  auto& shared = shared_memory<Shared>();
  const Index first_token = Index{block_x()} * kTokens<kSiteOutputs>;
  const auto exists = [&](int token) {
    return token < kTokens<kSiteOutputs> && first_token + token < from.tokens;
  };
  const int n = thread_index() % kSiteOutputs;
  const float factor = scale[n < 8 ? n / 4 : 2];
  const float offset = bias[n];
  const float logit = factor * statistic<kSiteOutputs>(from, shared) + offset;
  if (const int token = thread_index() / kSiteOutputs; exists(token)) {
    if (n < 4) {
      pre[(first_token + token) * 4 + n] = sigmoid(logit) + kFloor;
    } else if (n < 8) {
      post[(first_token + token) * 4 + n - 4] = 2 * sigmoid(logit);
    } else {
      shared.logits[token][n / 4 - 2][n % 4] = logit;
    }
  }
  sync_block();
  if (const int token = thread_index(); exists(token)) {
    sinkhorn(shared.logits[token], reinterpret_cast<Quad*>(comb) + (first_token + token) * 4);
  }
}

DSV4_KERNEL(kThreads, 1)
void mhc_reduce_head_kernel(Statistics from, const float* bias, const float* scale, float* pre) {
  constexpr int kResults = kTokens<kHeadOutputs> * kHeadOutputs;
  const float factor = scale[0];
  const float offset = bias[thread_index() % kHeadOutputs];
  const float logit = factor * statistic<kHeadOutputs>(from, shared_memory<Shared>()) + offset;
  if (const Index i = Index{block_x()} * kResults + thread_index();
      thread_index() < kResults && i < from.tokens * kHeadOutputs) {
    pre[i] = sigmoid(logit) + kFloor;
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
  const Statistics from = checked_statistics(dots, squares, kSiteOutputs, length, epsilon);
  launch<mhc_reduce_kernel, kThreads, Shared>(
      stream, {ceil_div(from.tokens, kTokens<kSiteOutputs>)}, from, checked(bias, {24}), checked(scale, {3}),
      checked(pre, {from.tokens, 4}), checked(post, {from.tokens, 4}), checked(comb, {from.tokens, 4, 4}));
}

void dsv4::mhc_reduce_head(Stream stream, Input<float, 3> dots, Input<float, 2> squares, Input<float, 1> bias,
                           Input<float, 1> scale, Index length, float epsilon, Tensor<float, 2> pre) {
  using namespace mhc_coefficients;
  const Statistics from = checked_statistics(dots, squares, kHeadOutputs, length, epsilon);
  launch<mhc_reduce_head_kernel, kThreads, Shared>(stream, {ceil_div(from.tokens, kTokens<kHeadOutputs>)},
                                                   from, checked(bias, {4}), checked(scale, {1}),
                                                   checked(pre, {from.tokens, 4}));
}
