// The rotary map, which turns the last 64 channels of a row in adjacent pairs.
#pragma once

#include "platform/vectors.hpp"

namespace dsv4 {

constexpr int kRotaryChannels = 64;

// `angles` points at the cosine and sine of x's first pair. `direction` is 1, or -1 for the inverse.
DSV4_DEVICE Floats rotate(const Floats& x, const float* angles, float direction) {
  const Floats table = load(angles);
  Floats turned;
#pragma unroll
  for (int i = 0; i < kVector; i += 2) {
    const float cosine = table[i];
    const float sine = table[i + 1] * direction;
    turned[i] = x[i] * cosine - x[i + 1] * sine;
    turned[i + 1] = x[i] * sine + x[i + 1] * cosine;
  }
  return turned;
}

}  // namespace dsv4
