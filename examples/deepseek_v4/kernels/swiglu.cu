// The activation between an expert's two dense products.
#include "kernels/kernels.hpp"
#include "kernels/swiglu.hpp"
#include "platform/vectors.hpp"

namespace dsv4::activation {

constexpr int kThreads = 256;

DSV4_KERNEL(kThreads)
void swiglu_kernel(const bf16* gate_up, bf16* out, int width, int token_blocks, float limit) {
  const Index token = block_x() / token_blocks;
  const int column = (block_x() % token_blocks * kThreads + thread_index()) * kVector;
  if (column >= width) {
    return;
  }
  Floats values = load(gate_up + 2 * token * width + column);
  const Floats up = load(gate_up + (2 * token + 1) * width + column);
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    values[i] = clamped_swiglu(values[i], up[i], limit);
  }
  store(out + token * width + column, values);
}

}  // namespace dsv4::activation

void dsv4::swiglu(Stream stream, Input<bf16, 2> gate_up, float limit, Tensor<bf16, 2> out) {
  using namespace activation;
  const Index tokens = gate_up.shape[0];
  const int width = checked_size("the width of gate_up", gate_up.shape[1], 2 * kVector) / 2;
  const auto token_blocks = static_cast<int>(ceil_div(width, kThreads * kVector));
  launch<swiglu_kernel, kThreads>(stream, {tokens * token_blocks}, checked(gate_up),
                                  checked(out, {tokens, width}), width, token_blocks, limit);
}
