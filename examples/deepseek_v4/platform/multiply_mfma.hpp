// multiply.hpp on gfx942's matrix cores.
#pragma once

#include "platform/tiles.hpp"

namespace dsv4 {

// This lane's four values of the 16 by 16 piece at (i, k).
template <class Factor>
DSV4_DEVICE std::uint64_t load_fragment(const Factor& factor, int i, int k) {
  i += lane_index() % 16;
  k += lane_index() / 16 * 4;
  if constexpr (Factor::kTransposed) {
    std::uint64_t fragment = 0;
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      fragment |= std::uint64_t{factor.at(i, k + step)->bits} << 16 * step;
    }
    return fragment;
  } else {
    return *reinterpret_cast<const std::uint64_t*>(factor.at(i, k));
  }
}

template <int kDepth, int kColumns, class A, class B>
DSV4_DEVICE void multiply_add(Product<kColumns>& product, const A& a, const B& b) {
#pragma unroll 4
  for (int k = 0; k < kDepth; k += 16) {
    const std::uint64_t rows = load_fragment(a, 0, k);
#pragma unroll
    for (int j = 0; j < kColumns; j += 16) {
      // With the factors swapped a lane gets four columns of one row, which is how Product is laid out.
      mfma_16x16x16(&product.values[0][j / 4], load_fragment(b, j, k), rows);
    }
  }
}

}  // namespace dsv4
