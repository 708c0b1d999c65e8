// E4M3 codes and their power-of-two (UE8M0) scales, in either Fp8Form.
#pragma once

#include "platform/device.hpp"

namespace dsv4 {

constexpr int kScaleBlock = 32;
constexpr float kLargestE4m3 = 448;
constexpr std::uint32_t kNanScale = 255;

// Two finite floats as OCP codes, rounded to nearest even and clamped, `low` in the low byte.
DSV4_DEVICE std::uint32_t encode_e4m3_pair(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  std::uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto encode = [](float value) {
    const float size = minimum(as_float(as_bits(value) & 0x7FFFFFFFU), kLargestE4m3);
    const std::uint32_t bits = as_bits(size);
    const std::uint32_t normal = ((bits + 0x7FFFFU + ((bits >> 20) & 1U)) >> 20) - ((127 - 7) << 3);
    // Floats near 2^14 lie 2^-9 apart, as the subnormal codes do, so the addition does the rounding.
    const std::uint32_t subnormal = as_bits(size + 0x1p14F) - as_bits(0x1p14F);
    return (size < 0x1p-6F ? subnormal : normal) | ((as_bits(value) >> 24) & 0x80U);
  };
  return encode(low) | encode(high) << 8;
#endif
}

// Four OCP codes as FNUZ codes of half the value: only -0 has to change, since FNUZ reads it as NaN.
DSV4_DEVICE std::uint32_t to_fnuz(std::uint32_t codes) {
  const std::uint32_t sizes = codes & 0x7F7F7F7FU;
  return sizes | (codes & (sizes + 0x7F7F7F7FU) & 0x80808080U);
}

// For the finite codes that the quantiser writes.
DSV4_DEVICE float decode_e4m3(std::uint32_t code, Fp8Form form) {
  const float tiny = as_float((code & 0x80U) << 24 | (code & 0x7FU) << 20);
  return tiny * (form == Fp8Form::ocp ? 0x1p120F : 0x1p119F);
}

DSV4_DEVICE float decode_scale(std::uint32_t scale) {
  return scale == 0 ? 0x1p-127F : as_float(scale == kNanScale ? 0x7FC00000U : scale << 23);
}

}  // namespace dsv4
