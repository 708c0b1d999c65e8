// multiply.hpp on sm_90a, where four waves multiply straight from shared memory.
#pragma once

#include "platform/tiles.hpp"

namespace dsv4 {

// The descriptor of the piece at (i, k). It starts on a row that the swizzle leaves alone, and is one panel
// wide.
template <class Factor>
DSV4_DEVICE std::uint64_t describe(const Factor& factor, int i, int k) {
  constexpr std::uint64_t kEightRows = 1024 / 16;
  constexpr std::uint64_t kLayout = kEightRows << 16 | kEightRows << 32 | std::uint64_t{1} << 62;
  // Apart, so that the first term is computed once and the second is a constant.
  const std::uint32_t start = shared_address(factor.at(0, 0)) / 16;
  const auto step =
      static_cast<std::uint32_t>(Factor{factor.tile, 0}.at(i, k) - factor.tile.at(0, 0)) / kVector;
  return kLayout | ((start & 0x3FFFU) + step);
}

#ifdef DSV4_CPU_LANES

template <int kColumns, bool kATransposed, bool kBTransposed>
void wgmma(float* upper, float* lower, std::uint64_t a, std::uint64_t b) {
  harness::wgmma_64xNx16(upper, lower, kColumns, a, kATransposed, b, kBTransposed);
}

template <int kColumns>
void begin_products(Product<kColumns>& /*product*/) {}

// The real instruction is the whole wave's, so no lane is ahead of another after it.
template <int kColumns>
void end_products(Product<kColumns>& /*product*/) {
  harness::exchange({});
}

#else

#define DSV4_8_COLUMNS(c) "+f"(upper[c]), "+f"(upper[c + 1]), "+f"(lower[c]), "+f"(lower[c + 1])
#define DSV4_32_COLUMNS(c) \
  DSV4_8_COLUMNS(c), DSV4_8_COLUMNS(c + 2), DSV4_8_COLUMNS(c + 4), DSV4_8_COLUMNS(c + 6)

template <int kColumns, bool kATransposed, bool kBTransposed>
DSV4_DEVICE void wgmma(float* upper, float* lower, std::uint64_t a, std::uint64_t b) {
  if constexpr (kColumns == 32) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, %16, %17, 1, 1, 1, %18, %19;"
        : DSV4_32_COLUMNS(0)
        : "l"(a), "l"(b), "n"(int{kATransposed}), "n"(int{kBTransposed}));
  } else if constexpr (kColumns == 72) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n72k16.f32.bf16.bf16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, "
        "%21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35}, "
        "%36, %37, 1, 1, 1, %38, %39;"
        : DSV4_32_COLUMNS(0), DSV4_32_COLUMNS(8), DSV4_8_COLUMNS(16)
        : "l"(a), "l"(b), "n"(int{kATransposed}), "n"(int{kBTransposed}));
  } else {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, "
        "%21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, %34, %35;"
        : DSV4_32_COLUMNS(0), DSV4_32_COLUMNS(8)
        : "l"(a), "l"(b), "n"(int{kATransposed}), "n"(int{kBTransposed}));
  }
}

#undef DSV4_8_COLUMNS
#undef DSV4_32_COLUMNS

// The compiler does not know that wgmma uses its registers later, so it must not move their other uses past
// here.
template <int kColumns>
DSV4_DEVICE void pin(Product<kColumns>& product) {
#pragma unroll
  for (int c = 0; c < kColumns / 4; ++c) {
    asm volatile("" : "+f"(product.values[0][c]), "+f"(product.values[1][c])::"memory");
  }
}

template <int kColumns>
DSV4_DEVICE void begin_products(Product<kColumns>& product) {
  pin(product);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

template <int kColumns>
DSV4_DEVICE void end_products(Product<kColumns>& product) {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(product);
}

#endif

template <int kDepth, int kColumns, class A, class B>
DSV4_DEVICE void multiply_add(Product<kColumns>& product, const A& a, const B& b) {
  constexpr int kStep = kColumns == 72 ? 72 : kColumns % 64 == 0 ? 64 : 32;
  static_assert(kColumns % kStep == 0 && (kStep == 64 || !B::kTransposed));
  begin_products(product);
#pragma unroll
  for (int k = 0; k < kDepth; k += 16) {
#pragma unroll
    for (int j = 0; j < kColumns; j += kStep) {
      wgmma<kStep, A::kTransposed, B::kTransposed>(&product.values[0][j / 4], &product.values[1][j / 4],
                                                   describe(a, 0, k), describe(b, j, k));
    }
  }
  end_products(product);
}

}  // namespace dsv4
