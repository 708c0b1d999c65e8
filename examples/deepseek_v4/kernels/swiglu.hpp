// An expert's activation.
#pragma once

#include "platform/device.hpp"

namespace dsv4 {

// The gate is clamped from above only. Comparisons let NaN through, where minimum and maximum would hide it.
DSV4_DEVICE float clamped_swiglu(float gate, float up, float limit) {
  gate = gate > limit ? limit : gate;
  up = up > limit ? limit : (up < -limit ? -limit : up);
  return gate * sigmoid(gate) * up;
}

}  // namespace dsv4
