// int8 weights with an fp32 scale for every 32, expanded to bf16 for a dense product.
#include "kernels/kernels.hpp"
#include "platform/vectors.hpp"

namespace dsv4::expansion {

constexpr int kThreads = 256;
constexpr int kVectors = 4;
constexpr int kScaleCodes = 32;

DSV4_KERNEL(kThreads)
void int8_expand_kernel(const std::int8_t* codes, const float* scales, bf16* scratch, Index count) {
  const auto offset = [](int i) {
    return ((Index{block_x()} * kVectors + i) * kThreads + thread_index()) * kVector;
  };
  std::uint64_t bytes[kVectors] = {};
  float factors[kVectors] = {};
#pragma unroll
  for (int i = 0; i < kVectors; ++i) {
    if (offset(i) < count) {
      bytes[i] = *reinterpret_cast<const std::uint64_t*>(codes + offset(i));
      factors[i] = scales[offset(i) / kScaleCodes];
    }
  }
#pragma unroll
  for (int i = 0; i < kVectors; ++i) {
    Floats values;
#pragma unroll
    for (int j = 0; j < kVector; ++j) {
      values[j] = factors[i] * static_cast<float>(static_cast<std::int8_t>(bytes[i] >> 8 * j));
    }
    if (offset(i) < count) {
      store(scratch + offset(i), values);
    }
  }
}

}  // namespace dsv4::expansion

void dsv4::int8_expand(Stream stream, Input<std::int8_t, 2> codes, Input<float, 2> scales,
                       Tensor<bf16, 2> scratch) {
  using namespace expansion;
  const int width = checked_size("the width", codes.shape[1], kScaleCodes);
  const Index count = codes.shape[0] * width;
  launch<int8_expand_kernel, kThreads>(stream, {ceil_div(count, kThreads * kVectors * kVector)},
                                       checked(codes), checked(scales, {codes.shape[0], width / kScaleCodes}),
                                       checked(scratch, codes.shape), count);
}
