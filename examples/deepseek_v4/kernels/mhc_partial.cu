// The first half of a site's statistics: each slice's dot products with the mix, and its sum of squares.
// The slices do not depend on the number of tokens, so a token gets the same bits in any batch.
#include "kernels/kernels.hpp"
#include "platform/multiply.hpp"

namespace dsv4::mhc_statistics {

constexpr int kThreads = 256;
constexpr int kTokens = kThreads / kGroupThreads * kGroupRows;
constexpr int kOutputs = 32;
constexpr int kPiece = 64;
constexpr int kPieceVectors = kPiece / kVector;
// An fp32 weight is exactly the sum of three bf16 numbers, so the bf16 matrix units lose nothing of it.
constexpr int kTerms = 3;

struct Shared {
  Tile<kTokens, kPiece> x[2];
  Tile<kOutputs, kPiece> mix[kTerms];
};

DSV4_KERNEL(kThreads)
void mhc_partial_kernel(const bf16* state, const float* mix, float* dots, float* squares, Index tokens,
                        int length, int slice, int outputs) {
  static_assert(kOutputs * kPieceVectors == kThreads);
  auto& shared = shared_memory<Shared>();
  const Index first_token = Index{block_y()} * kTokens;
  const Index first_result = block_x() * tokens + first_token;
  const Index count = tokens - first_token;
  const int output = thread_index() / kPieceVectors;
  const int mix_column = thread_index() % kPieceVectors * kVector;
  state += first_token * length + block_x() * slice;
  mix += Index{output} * length + block_x() * slice + mix_column;

  Floats weights{};
  const auto fetch = [&](int k) {
    if (k < slice) {
      copy_rows<kThreads>(shared.x[k / kPiece % 2], state + k, length, count);
    }
    commit_copies();
  };
  const auto fetch_weights = [&](int k) {
    if (k < slice && output < outputs) {
      weights = load(mix + k);
    }
  };
  fetch(0);
  fetch(kPiece);
  fetch_weights(0);

  constexpr int kTokenThreads = kThreads / kTokens;
  const int square_row = thread_index() / kTokenThreads;
  const int first_row = group_index() * kGroupRows;
  Product<kOutputs> product{};
  float square = 0;
  for (int k = 0; k < slice; k += kPiece) {
    auto& x = shared.x[k / kPiece % 2];
#pragma unroll
    for (int term = 0; term < kTerms; ++term) {
      const Packed rounded = pack(weights);
      store_packed(shared.mix[term].at(output, mix_column), rounded);
      add_scaled(weights, -1, unpack(rounded));
    }
    fetch_weights(k + kPiece);
    wait_copies<1>();
    sync_tiles();
#pragma unroll
    for (int term = 0; term < kTerms; ++term) {
      multiply_add<kPiece>(product, rows_of(x, first_row), rows_of(shared.mix[term]));
    }
#pragma unroll
    for (int i = 0; i < kPieceVectors / kTokenThreads; ++i) {
      const int vector = thread_index() % kTokenThreads * (kPieceVectors / kTokenThreads) + i;
      const Floats values = load(x.at(square_row, vector * kVector));
      square += dot(values, values);
    }
    sync_block();
    fetch(k + 2 * kPiece);
  }

  square = lane_sum<kTokenThreads>(square);
  if (thread_index() % kTokenThreads == 0 && square_row < count) {
    squares[first_result + square_row] = square;
  }
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    const int row = first_row + product_row(r);
#pragma unroll
    for (int c = 0; c < kOutputs / 4; ++c) {
      if (row < count && product_column(c) < outputs) {
        dots[(first_result + row) * outputs + product_column(c)] = product.values[r][c];
      }
    }
  }
}

}  // namespace dsv4::mhc_statistics

int dsv4::mhc_slices(Index length) {
  const int pieces = checked_size("the length of a token's state", length, 64) / 64;
  for (const int slices : {80, 64, 40, 32, 16, 8, 4, 2}) {
    if (pieces % slices == 0) {
      return slices;
    }
  }
  return 1;
}

void dsv4::mhc_partial(Stream stream, Input<bf16, 3> state, Input<float, 2> mix, Tensor<float, 3> dots,
                       Tensor<float, 2> squares) {
  using namespace mhc_statistics;
  const Index tokens = state.shape[0];
  const int hidden = checked_size("the hidden size", state.shape[2], 16, 1 << 20);
  const int outputs = checked_size("the number of rows of the mix", mix.shape[0], 1, kOutputs);
  const int length = 4 * hidden;
  const int slices = mhc_slices(length);
  launch<mhc_partial_kernel, kThreads, Shared>(
      stream, {slices, ceil_div(tokens, kTokens)}, checked(state, {tokens, 4, hidden}),
      checked(mix, {outputs, length}), checked(dots, {slices, tokens, outputs}),
      checked(squares, {slices, tokens}), tokens, length, length / slices, outputs);
}
