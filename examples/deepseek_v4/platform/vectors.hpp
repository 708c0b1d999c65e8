// bf16 values in memory, eight to a 16-byte access, and as floats in registers.
#pragma once

#include "platform/device.hpp"

namespace dsv4 {

constexpr int kVector = 8;

struct alignas(16) Packed {
  std::uint32_t words[4];
};

struct alignas(16) Floats {
  float values[kVector];

  DSV4_DEVICE float& operator[](int i) { return values[i]; }
  DSV4_DEVICE float operator[](int i) const { return values[i]; }
};

// Two floats rounded to nearest even, `low` in the low half.
DSV4_DEVICE std::uint32_t pack_pair(float low, float high) {
#ifdef __CUDA_ARCH__
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto round = [](float value) {
    const std::uint32_t bits = as_bits(value);
    return value != value ? 0x7FFFU : (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
  };
  return round(low) | round(high) << 16;
#endif
}

DSV4_DEVICE bf16 to_bf16(float value) { return {static_cast<std::uint16_t>(pack_pair(value, 0))}; }

DSV4_DEVICE Packed pack(const Floats& x) {
  return {{pack_pair(x[0], x[1]), pack_pair(x[2], x[3]), pack_pair(x[4], x[5]), pack_pair(x[6], x[7])}};
}

DSV4_DEVICE Floats unpack(const Packed& packed) {
  Floats x;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    x[2 * i] = as_float(packed.words[i] << 16);
    x[2 * i + 1] = as_float(packed.words[i] & 0xFFFF0000U);
  }
  return x;
}

DSV4_DEVICE Packed load_packed(const void* source) {
#ifdef __CUDA_ARCH__
  // nvcc splits the access where it can see that a struct is used word by word.
  const uint4 words = *static_cast<const uint4*>(source);
  return {{words.x, words.y, words.z, words.w}};
#else
  return *static_cast<const Packed*>(source);
#endif
}

DSV4_DEVICE void store_packed(void* target, const Packed& packed) {
#ifdef __CUDA_ARCH__
  *static_cast<uint4*>(target) = {packed.words[0], packed.words[1], packed.words[2], packed.words[3]};
#else
  *static_cast<Packed*>(target) = packed;
#endif
}

DSV4_DEVICE Floats load(const bf16* source) { return unpack(load_packed(source)); }
DSV4_DEVICE Floats load(const float* source) { return *reinterpret_cast<const Floats*>(source); }
DSV4_DEVICE void store(bf16* target, const Floats& x) { store_packed(target, pack(x)); }
DSV4_DEVICE void store(float* target, const Floats& x) { *reinterpret_cast<Floats*>(target) = x; }

// sum += factor * x
DSV4_DEVICE void add_scaled(Floats& sum, float factor, const Floats& x) {
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    sum[i] += factor * x[i];
  }
}

DSV4_DEVICE float dot(const Floats& a, const Floats& b) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    sum += a[i] * b[i];
  }
  return sum;
}

}  // namespace dsv4
