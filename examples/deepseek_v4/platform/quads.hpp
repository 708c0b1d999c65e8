// Half vectors, for kernels whose threads hold too many rows to keep a whole vector of each.
#pragma once

#include "platform/vectors.hpp"

namespace dsv4 {

constexpr int kQuad = 4;

struct alignas(16) Quad {
  float values[kQuad];

  DSV4_DEVICE float& operator[](int i) { return values[i]; }
  DSV4_DEVICE float operator[](int i) const { return values[i]; }
};

// Four bf16 values.
struct alignas(8) PackedQuad {
  std::uint32_t words[2];

  DSV4_DEVICE float operator[](int i) const {
    return as_float(i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xFFFF0000U);
  }
};

DSV4_DEVICE Quad load_quad(const float* source) { return *reinterpret_cast<const Quad*>(source); }

DSV4_DEVICE PackedQuad load_quad(const bf16* source) {
#ifdef __CUDA_ARCH__
  const uint2 words = *reinterpret_cast<const uint2*>(source);  // As in load_packed.
  return {{words.x, words.y}};
#else
  return *reinterpret_cast<const PackedQuad*>(source);
#endif
}

DSV4_DEVICE void store(bf16* target, const Quad& x) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<uint2*>(target) = {pack_pair(x[0], x[1]), pack_pair(x[2], x[3])};
#else
  *reinterpret_cast<PackedQuad*>(target) = {{pack_pair(x[0], x[1]), pack_pair(x[2], x[3])}};
#endif
}

}  // namespace dsv4
