// The chosen experts of a few tokens, on an MXFP8 input. The choice stays on the device, so a graph can hold
// it.
#include "kernels/kernels.hpp"
#include "kernels/swiglu.hpp"
#include "platform/fp8.hpp"
#include "platform/vectors.hpp"

namespace dsv4::expert_products {

constexpr int kThreads = 128;
constexpr int kWaves = kThreads / kLanes;

struct Sizes {
  int hidden;
  int width;
  int experts;
  int chosen;
};

// A wave makes one activation of one choice of one token.
DSV4_KERNEL(kThreads)
void expert_up_kernel(const std::uint8_t* codes, const std::uint8_t* scales, const std::int32_t* experts,
                      const bf16* gate_up, bf16* activations, Sizes sizes, Fp8Form form, float limit) {
  const int row = block_x() * kWaves + wave_index();
  const Index choice = block_y();
  const Index first = choice / sizes.chosen * sizes.hidden;
  const Index expert = experts[choice];
  float gate = 0;
  float up = 0;
  if (expert >= 0 && expert < sizes.experts) {
    const bf16* const gates = gate_up + (expert * 2 * sizes.width + row) * sizes.hidden;
    const bf16* const ups = gates + Index{sizes.width} * sizes.hidden;
#pragma unroll 4
    for (int k = lane_index() * kVector; k < sizes.hidden; k += kLanes * kVector) {
      const std::uint64_t bytes = *reinterpret_cast<const std::uint64_t*>(codes + first + k);
      const float scale = decode_scale(scales[(first + k) / kScaleBlock]);
      Floats x;
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        x[i] = decode_e4m3(static_cast<std::uint32_t>(bytes >> 8 * i), form);
      }
      gate += scale * dot(x, load(gates + k));
      up += scale * dot(x, load(ups + k));
    }
  }
  gate = lane_sum<kLanes>(gate);
  up = lane_sum<kLanes>(up);
  if (lane_index() == 0) {
    activations[choice * sizes.width + row] = to_bf16(clamped_swiglu(gate, up, limit));
  }
}

// A wave makes one output of one token, over all its choices.
DSV4_KERNEL(kThreads)
void expert_down_kernel(const bf16* activations, const std::int32_t* experts, const float* weights,
                        const bf16* down, bf16* out, Sizes sizes) {
  const int row = block_x() * kWaves + wave_index();
  const Index token = block_y();
  float total = 0;
  for (Index choice = token * sizes.chosen; choice < (token + 1) * sizes.chosen; ++choice) {
    const Index expert = experts[choice];
    if (expert >= 0 && expert < sizes.experts) {
      const bf16* const matrix_row = down + (expert * sizes.hidden + row) * sizes.width;
      float sum = 0;
#pragma unroll 4
      for (int k = lane_index() * kVector; k < sizes.width; k += kLanes * kVector) {
        sum += dot(load(activations + choice * sizes.width + k), load(matrix_row + k));
      }
      total += weights[choice] * sum;
    }
  }
  total = lane_sum<kLanes>(total);
  if (lane_index() == 0) {
    out[token * sizes.hidden + row] = to_bf16(total);
  }
}

}  // namespace dsv4::expert_products

void dsv4::routed_experts(Stream stream, Input<std::uint8_t, 2> codes, Input<std::uint8_t, 2> scales,
                          Fp8Form form, Input<std::int32_t, 2> experts, Input<float, 2> weights,
                          Input<bf16, 3> gate_up, Input<bf16, 3> down, float limit, Tensor<bf16, 3> hidden,
                          Tensor<bf16, 2> out) {
  using namespace expert_products;
  const Index tokens = codes.shape[0];
  const Sizes sizes{checked_size("the hidden size", codes.shape[1], kScaleBlock),
                    checked_size("an expert's width", down.shape[2], kVector),
                    checked_size("the number of experts", down.shape[0]),
                    checked_size("the number of experts for each token", experts.shape[1])};
  checked(weights, {tokens, sizes.chosen});
  checked(down, {sizes.experts, sizes.hidden, sizes.width});
  checked(out, codes.shape);
  launch<expert_up_kernel, kThreads>(
      stream, {sizes.width / kWaves, tokens * sizes.chosen}, checked(codes),
      checked(scales, {tokens, sizes.hidden / kScaleBlock}), checked(experts, weights.shape),
      checked(gate_up, {sizes.experts, 2 * Index{sizes.width}, sizes.hidden}),
      checked(hidden, {tokens, sizes.chosen, sizes.width}), sizes, form, limit);
  launch<expert_down_kernel, kThreads>(stream, {sizes.hidden / kWaves, tokens}, hidden.data, experts.data,
                                       weights.data, down.data, out.data, sizes);
}
