// bf16 matrices in shared memory, and their fp32 products in registers. multiply.hpp multiplies them.
//
// A *group* is the waves that share one matrix instruction: four on sm_90a, and one elsewhere. Each wave owns
// 16 rows of the group's product, and four lanes share a row.
#pragma once

#include "platform/vectors.hpp"

namespace dsv4 {

constexpr int kGroupThreads = kGroupWaves * kLanes;
constexpr int kGroupRows = kGroupWaves * 16;
constexpr int kFewestColumns = kGroupWaves == 4 ? 32 : 16;
constexpr int kLaneRows = 64 / kLanes;
constexpr int kLaneRun = kLanes / 16;  // A lane's columns come in runs of this length.
constexpr int kRowLaneStep = kLanes == 32 ? 1 : 16;

DSV4_DEVICE int group_index() { return wave_index() / kGroupWaves; }

// Which of the four lanes of its rows this one is.
DSV4_DEVICE int place_in_row() { return lane_index() / kRowLaneStep % 4; }

// The row and the column of Product::values[r][c].
DSV4_DEVICE int product_row(int r) {
  const int in_wave = kLanes == 32 ? lane_index() / 4 + 8 * r : lane_index() % 16;
  return thread_index() / kLanes % kGroupWaves * 16 + in_wave;
}

DSV4_DEVICE int product_column(int c) {
  return (c / kLaneRun * 4 + place_in_row()) * kLaneRun + c % kLaneRun;
}

DSV4_DEVICE float row_sum(float value) { return lane_sum<4, kRowLaneStep>(value); }
DSV4_DEVICE float row_max(float value) { return lane_max<4, kRowLaneStep>(value); }

// A lane's share of a kGroupRows by kColumns matrix.
template <int kColumns>
struct Product {
  static_assert(kColumns % (kGroupWaves == 4 ? 8 : 16) == 0);
  static constexpr int kLaneColumns = kColumns / 4;
  float values[kLaneRows][kLaneColumns];
};

// Stored as panels of 64 columns, in which each row's vectors are permuted by the row number. That spreads a
// column over all banks with no padding, and is the 128-byte swizzle that wgmma reads.
template <int kRows, int kColumns>
struct alignas(1024) Tile {
  static_assert(kRows % 8 == 0);
  bf16 panels[ceil_div(kColumns, 64)][kRows][64];

  DSV4_DEVICE bf16* at(int row, int column) {
    return &panels[column >> 6][row][(column & 63) ^ (row & 7) << 3];
  }
};

// Makes what each thread wrote to tiles, and the copies that it waited for, visible to every product.
DSV4_DEVICE void sync_tiles() {
  fence_tiles();
  sync_block();
}

// The block starts to copy `count` rows that lie `stride` apart. The tile's other rows become zero.
template <int kThreads, int kRows, int kColumns>
DSV4_DEVICE void copy_rows(Tile<kRows, kColumns>& tile, const bf16* source, Index stride, Index count) {
  constexpr int kRowVectors = kColumns / kVector;
  static_assert(kRows * kRowVectors % kThreads == 0);
#pragma unroll
  for (int first = 0; first < kRows * kRowVectors; first += kThreads) {
    const int row = (first + thread_index()) / kRowVectors;
    const int column = (first + thread_index()) % kRowVectors * kVector;
    copy_async(tile.at(row, column), row < count ? source + row * stride + column : source, row < count);
  }
}

// Rounds a product into a tile.
template <int kColumns, class Target>
DSV4_DEVICE void store_product(Target& tile, int first_row, int first_column,
                               const Product<kColumns>& product) {
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
#pragma unroll
    for (int c = 0; c < kColumns / 4; c += 2) {
      *reinterpret_cast<std::uint32_t*>(
          tile.at(first_row + product_row(r), first_column + product_column(c))) =
          pack_pair(product.values[r][c], product.values[r][c + 1]);
    }
  }
}

// Rounds a lane's share of one row into global memory, if `wanted`. The row's four lanes first trade pieces,
// so that each writes whole vectors.
template <int kCount>
DSV4_DEVICE void store_row(bf16* row, bool wanted, const float (&values)[kCount]) {
  static_assert(kCount % kVector == 0);
  const int place = place_in_row();
#pragma unroll
  for (int c = 0; c < kCount; c += kVector) {
    Packed packed;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      packed.words[i] = pack_pair(values[c + 2 * i], values[c + 2 * i + 1]);
    }
    // Each step swaps one bit of a word's position with one bit of its lane's place.
    constexpr int kRunWords = kLaneRun / 2;
#pragma unroll
    for (int bit = kRunWords; bit < 4; bit *= 2) {
      const bool upper = (place & (bit / kRunWords)) != 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if ((i & bit) == 0) {
          const std::uint32_t low = packed.words[i];
          const std::uint32_t high = packed.words[i | bit];
          const std::uint32_t taken = shuffle_xor(upper ? low : high, bit / kRunWords * kRowLaneStep);
          packed.words[i] = upper ? taken : low;
          packed.words[i | bit] = upper ? high : taken;
        }
      }
    }
    const int vector = kRunWords == 1 ? place : place % 2 * 2 + place / 2;
    if (wanted) {
      store_packed(row + 4 * c + vector * kVector, packed);
    }
  }
}

// A factor of a product: element (i, k) is tile[first + i][k], or tile[k][first + i] if kTransposed.
template <bool kIsTransposed, class Source>
struct Operand {
  static constexpr bool kTransposed = kIsTransposed;
  Source& tile;
  int first;

  DSV4_DEVICE bf16* at(int i, int k) const {
    return kTransposed ? tile.at(k, first + i) : tile.at(first + i, k);
  }
};

template <class Source>
DSV4_DEVICE Operand<false, Source> rows_of(Source& tile, int first = 0) {
  return {tile, first};
}

// `first` is a multiple of the group's rows, and for a second factor also of 64.
template <class Source>
DSV4_DEVICE Operand<true, Source> columns_of(Source& tile, int first = 0) {
  return {tile, first};
}

}  // namespace dsv4
