// A sublayer's input: the four rows of a token's state, weighted by pre, rounded, and normalised.
#include "kernels/kernels.hpp"
#include "platform/vectors.hpp"

namespace dsv4::mhc_input {

constexpr int kThreads = 256;
constexpr int kLargestHidden = 8192;

struct Shared {
  Packed combined[kLargestHidden / kVector];
  float sums[kThreads / kLanes];
};

DSV4_KERNEL(kThreads)
void mhc_combine_kernel(const bf16* state, const float* pre, const float* gain, bf16* out, int hidden,
                        float epsilon) {
  auto& shared = shared_memory<Shared>();
  const Index token = block_x();
  float squares = 0;
  for (int column = thread_index() * kVector; column < hidden; column += kThreads * kVector) {
    Floats sum{};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      add_scaled(sum, pre[token * 4 + i], load(state + (token * 4 + i) * hidden + column));
    }
    // The model rounds here, so the fused norm must too.
    const Packed rounded = pack(sum);
    store_packed(&shared.combined[column / kVector], rounded);
    squares += dot(unpack(rounded), unpack(rounded));
  }
  const float factor = inverse_rms(block_sum(squares, shared.sums), hidden, epsilon);
  for (int column = thread_index() * kVector; column < hidden; column += kThreads * kVector) {
    Floats z = unpack(load_packed(&shared.combined[column / kVector]));
    const Floats gains = load(gain + column);
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      z[i] *= factor * gains[i];
    }
    store(out + token * hidden + column, z);
  }
}

}  // namespace dsv4::mhc_input

void dsv4::mhc_combine(Stream stream, Input<bf16, 3> state, Input<float, 2> pre, Input<float, 1> gain,
                       float epsilon, Tensor<bf16, 2> out) {
  using namespace mhc_input;
  const Index tokens = state.shape[0];
  const int hidden = checked_size("the hidden size", state.shape[2], kVector, kLargestHidden);
  launch<mhc_combine_kernel, kThreads, Shared>(stream, {tokens}, checked(state, {tokens, 4, hidden}),
                                               checked(pre, {tokens, 4}), checked(gain, {hidden}),
                                               checked(out, {tokens, hidden}), hidden, epsilon);
}
