// multiply.hpp on the tensor cores of any NVIDIA GPU from sm_80 on.
#pragma once

#include "platform/tiles.hpp"

namespace dsv4 {

// The 16 by 16 piece at (i, k) as four 8 by 8 matrices: the second is 8 rows further, and the last two 8
// deeper.
template <class Factor>
DSV4_DEVICE Packed load_fragment(const Factor& factor, int i, int k) {
  i += lane_index() / 8 % 2 * 8;
  k += lane_index() / 16 * 8;
  Packed x;
  if constexpr (Factor::kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.words[0]), "=r"(x.words[1]), "=r"(x.words[2]), "=r"(x.words[3])
                 : "r"(shared_address(factor.at(i, k + lane_index() % 8)))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.words[0]), "=r"(x.words[1]), "=r"(x.words[2]), "=r"(x.words[3])
                 : "r"(shared_address(factor.at(i + lane_index() % 8, k)))
                 : "memory");
  }
  return x;
}

template <int kDepth, int kColumns, class A, class B>
DSV4_DEVICE void multiply_add(Product<kColumns>& product, const A& a, const B& b) {
#pragma unroll 4
  for (int k = 0; k < kDepth; k += 16) {
    const Packed rows = load_fragment(a, 0, k);
#pragma unroll
    for (int j = 0; j < kColumns; j += 16) {
      const Packed columns = load_fragment(b, j, k);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float* const upper = &product.values[0][j / 4 + 2 * half];
        float* const lower = &product.values[1][j / 4 + 2 * half];
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
            : "r"(rows.words[0]), "r"(rows.words[1]), "r"(rows.words[2]), "r"(rows.words[3]),
              "r"(columns.words[half]), "r"(columns.words[half + 2]));
      }
    }
  }
}

}  // namespace dsv4
