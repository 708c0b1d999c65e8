// bf16 to E4M3 codes, with a power-of-two scale for every 32 values.
#include "kernels/kernels.hpp"
#include "platform/fp8.hpp"
#include "platform/vectors.hpp"

namespace dsv4::quantization {

constexpr int kThreads = 256;
constexpr int kThreadValues = kScaleBlock / 2;

// The least e for which `largest` / 2^(e - 127) is at most 448. `largest` is the bits of a positive bf16.
DSV4_DEVICE std::uint32_t scale_exponent(std::uint32_t largest) {
  // 448 is 1.75 * 2^8, so the addition carries into the exponent exactly when the fraction is above 0.75.
  const std::uint32_t exponent = (largest + 0x1FU) >> 7;
  return largest >= 0x7F80U ? kNanScale : (exponent > 8 ? exponent - 8 : 0);
}

DSV4_KERNEL(kThreads)
void mxfp8_quantize_kernel(const bf16* x, std::uint8_t* codes, std::uint8_t* scales, Index count,
                           Fp8Form form) {
  const Index first = grid_thread_index<kThreads>() * kThreadValues;
  Packed halves[2] = {};
  if (first < count) {
    halves[0] = load_packed(x + first);
    halves[1] = load_packed(x + first + kVector);
  }
  // Sizes compare as integers, where NaN is the largest of all.
  const auto larger = [](std::uint32_t a, std::uint32_t b) { return a > b ? a : b; };
  std::uint32_t largest = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const std::uint32_t pair = halves[i / 4].words[i % 4];
    largest = larger(largest, larger(pair & 0x7FFF0000U, pair << 16 & 0x7FFF0000U));
  }
  const std::uint32_t exponent = scale_exponent(larger(largest, shuffle_xor(largest, 1)) >> 16);
  if (first >= count) {
    return;
  }

  Packed encoded{};
  if (exponent != kNanScale) {
    const float factor = exponent == 0 ? 0 : as_float((254 - exponent) << 23);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Floats values = unpack(halves[i / 2]);
      const int at = i % 2 * 4;
      const std::uint32_t four = encode_e4m3_pair(values[at] * factor, values[at + 1] * factor) |
                                 encode_e4m3_pair(values[at + 2] * factor, values[at + 3] * factor) << 16;
      encoded.words[i] = form == Fp8Form::fnuz ? to_fnuz(four) : four;
    }
  }
  store_packed(codes + first, encoded);
  if (first % kScaleBlock == 0) {
    const bool doubled = form == Fp8Form::fnuz && exponent != kNanScale;
    scales[first / kScaleBlock] = static_cast<std::uint8_t>(exponent + (doubled ? 1 : 0));
  }
}

}  // namespace dsv4::quantization

void dsv4::mxfp8_quantize(Stream stream, Input<bf16, 2> x, Fp8Form form, Tensor<std::uint8_t, 2> codes,
                          Tensor<std::uint8_t, 2> scales) {
  using namespace quantization;
  const int width = checked_size("the width", x.shape[1], kScaleBlock);
  const Index count = x.shape[0] * width;
  launch<mxfp8_quantize_kernel, kThreads>(stream, {ceil_div(count, kThreads * kThreadValues)}, checked(x),
                                          checked(codes, x.shape),
                                          checked(scales, {x.shape[0], width / kScaleBlock}), count, form);
}
