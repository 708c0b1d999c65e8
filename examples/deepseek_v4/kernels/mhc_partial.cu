// The first half of a site's statistics: each slice's dot products with the mix, and its sum of squares.
// The slices do not depend on the number of tokens, so a token gets the same bits in any batch.
//
// A block keeps one slice's weights in shared memory, and streams tiles of tokens past them.
#include <algorithm>

#include "kernels/kernels.hpp"
#include "platform/multiply.hpp"

namespace dsv4::mhc_statistics {

constexpr int kThreads = 256;
constexpr int kBlocks = 256;  // As many as a large GPU runs at once.
constexpr int kTokens = kThreads / kGroupThreads * kGroupRows;
constexpr int kTokenThreads = kThreads / kTokens;
constexpr int kMostOutputs = 24;
// An fp32 weight is exactly the sum of three bf16 numbers, so the bf16 matrix units lose nothing of it.
constexpr int kTerms = 3;
// The terms lie side by side in one product, so far apart that one lane gets all three of an output.
constexpr int kTermColumns = kGroupWaves == 4 ? kMostOutputs : 32;
constexpr int kSpan = 256;                           // The channels whose weights fit: a slice of V4 or V4.1.
constexpr int kPiece = kGroupWaves == 4 ? 128 : 64;  // The channels of one step.

struct Shared {
  Tile<kTerms * kTermColumns, kPiece> mix[kSpan / kPiece];
  Tile<kTokens, kPiece> x[2];
};

struct Problem {
  const bf16* state;
  const float* mix;
  float* dots;
  float* squares;
  Index tokens;
  int length;
  int slice;
  int outputs;
};

// A thread's share of the weights of the span that starts at channel k of the block's slice.
struct Weights {
  static constexpr int kRowThreads = kSpan / kVector;
  static constexpr int kRowStep = kThreads / kRowThreads;

  int first_row = thread_index() / kRowThreads;
  int column = thread_index() % kRowThreads * kVector;
  Floats rows[kTermColumns / kRowStep];

  DSV4_DEVICE Weights(const Problem& problem, int k) {
    const float* const mix = problem.mix + block_x() * problem.slice + k + column;
#pragma unroll
    for (int i = 0; i < kTermColumns / kRowStep; ++i) {
      const int row = first_row + i * kRowStep;
      rows[i] =
          row < problem.outputs && k + column < problem.slice ? load(mix + row * problem.length) : Floats{};
    }
  }

  DSV4_DEVICE void split_into(Shared& shared) const {
    auto& tile = shared.mix[column / kPiece];
#pragma unroll
    for (int i = 0; i < kTermColumns / kRowStep; ++i) {
      Floats rest = rows[i];
#pragma unroll
      for (int term = 0; term < kTerms; ++term) {
        const Packed rounded = pack(rest);
        store_packed(tile.at(term * kTermColumns + first_row + i * kRowStep, column % kPiece), rounded);
        add_scaled(rest, -1, unpack(rounded));
      }
    }
  }
};

// Starts to copy a piece. Marking it as read once lets the L2 cache keep the results for the reduce kernel.
DSV4_DEVICE void fetch(Tile<kTokens, kPiece>& tile, const Problem& problem, Index first_token, int k) {
  constexpr int kRowThreads = kPiece / kVector;
  const int row = thread_index() / kRowThreads;
  const int column = thread_index() % kRowThreads * kVector;
  const Index rows_left = k + column < problem.slice ? problem.tokens - first_token - row : 0;
  const Index first = (first_token + row) * problem.length + block_x() * problem.slice + k + column;
#pragma unroll
  for (int down = 0; down < kTokens; down += kThreads / kRowThreads) {
    const bool valid = down < rows_left;
    copy_async_once(tile.at(row + down, column), problem.state + (valid ? first + down * problem.length : 0),
                    valid);
  }
  commit_copies();
}

// This thread's share of its token's squares.
DSV4_DEVICE float squares_of(Tile<kTokens, kPiece>& tile) {
  constexpr int kShare = 64 / kTokenThreads;  // Of each panel, so that neighbours read different banks.
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kPiece / kTokenThreads; i += kVector) {
    const int column = i / kShare * 64 + thread_index() % kTokenThreads * kShare + i % kShare;
    const Floats values = load(tile.at(thread_index() / kTokenThreads, column));
    sum += dot(values, values);
  }
  return sum;
}

DSV4_DEVICE void write_results(const Problem& problem, Index first_token, int first_row,
                               const Product<kTerms * kTermColumns>& product, float squares) {
  struct alignas(kLaneRun * sizeof(float)) Run {
    float values[kLaneRun];
  };
  constexpr int kTermValues = kTermColumns / 4;
  const Index first_result = block_x() * problem.tokens + first_token;
  const Index count = problem.tokens - first_token;
  squares = lane_sum<kTokenThreads>(squares);
  if (const int row = thread_index() / kTokenThreads; thread_index() % kTokenThreads == 0 && row < count) {
    problem.squares[first_result + row] = squares;
  }
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    const int row = first_row + product_row(r);
    float* const dots = problem.dots + (first_result + row) * problem.outputs;
#pragma unroll
    for (int c = 0; c < kTermValues; c += kLaneRun) {
      Run run;
#pragma unroll
      for (int i = 0; i < kLaneRun; ++i) {
        const float* const terms = &product.values[r][c + i];
        run.values[i] = terms[0] + (terms[kTermValues] + terms[2 * kTermValues]);
      }
      if (row < count && product_column(c) < problem.outputs) {
        *reinterpret_cast<Run*>(dots + product_column(c)) = run;
      }
    }
  }
}

// A block's tiles start `stride` tokens apart.
DSV4_KERNEL(kThreads, 2)
void mhc_partial_kernel(Problem problem, int stride) {
  auto& shared = shared_memory<Shared>();
  const int first_row = group_index() * kGroupRows;
  Index first_token = Index{block_y()} * kTokens;
  const Weights first_weights(problem, 0);
  sync_block();  // Or the compiler queues those loads behind the tile's.
  fetch(shared.x[0], problem, first_token, 0);
  first_weights.split_into(shared);

  for (int stage = 0; first_token < problem.tokens; first_token += stride) {
    Product<kTerms * kTermColumns> product{};
    float squares = 0;
    for (int k = 0; k < problem.slice; k += kPiece, stage ^= 1) {
      if (problem.slice > kSpan && k % kSpan == 0) {
        sync_block();
        Weights(problem, k).split_into(shared);
      }
      wait_copies<0>();
      sync_tiles();
      const bool last = k + kPiece >= problem.slice;
      if (const Index next = last ? first_token + stride : first_token; next < problem.tokens) {
        fetch(shared.x[stage ^ 1], problem, next, last ? 0 : k + kPiece);
      }
      multiply_add<kPiece>(product, rows_of(shared.x[stage], first_row),
                           rows_of(shared.mix[k % kSpan / kPiece]));
      squares += squares_of(shared.x[stage]);
    }
    write_results(problem, first_token, first_row, product, squares);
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
  const int outputs = checked_size("the number of rows of the mix", mix.shape[0], 4, kMostOutputs);
  const int length = 4 * hidden;
  const int slices = mhc_slices(length);
  const Problem problem{checked(state, {tokens, 4, hidden}),
                        checked(mix, {outputs, length}),
                        checked(dots, {slices, tokens, outputs}),
                        checked(squares, {slices, tokens}),
                        tokens,
                        length,
                        length / slices,
                        outputs};
  const int tiles_at_once = kBlocks / slices;
  launch<mhc_partial_kernel, kThreads, Shared>(
      stream, {slices, std::min<Index>(tiles_at_once, ceil_div(tokens, kTokens))}, problem,
      tiles_at_once * kTokens);
}
