// The next state: out[i] = post[i] * y + the sum over j of comb[j][i] * state[j].
#include "kernels/kernels.hpp"
#include "platform/vectors.hpp"

namespace dsv4::mhc_update {

constexpr int kThreads = 128;

DSV4_KERNEL(kThreads)
void mhc_post_kernel(const bf16* state, const bf16* y, const float* post, const float* comb, bf16* out,
                     int hidden, int token_blocks) {
  const Index token = block_x() / token_blocks;
  const int column = (block_x() % token_blocks * kThreads + thread_index()) * kVector;
  if (column >= hidden) {
    return;
  }
  const Floats update = load(y + token * hidden + column);
  Floats sums[4] = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    add_scaled(sums[i], post[token * 4 + i], update);
  }
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    const Floats row = load(state + (token * 4 + j) * hidden + column);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      add_scaled(sums[i], comb[token * 16 + j * 4 + i], row);
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    store(out + (token * 4 + i) * hidden + column, sums[i]);
  }
}

}  // namespace dsv4::mhc_update

void dsv4::mhc_post(Stream stream, Input<bf16, 3> state, Input<bf16, 2> y, Input<float, 2> post,
                    Input<float, 3> comb, Tensor<bf16, 3> out) {
  using namespace mhc_update;
  const Index tokens = state.shape[0];
  const int hidden = checked_size("the hidden size", state.shape[2], kVector);
  const auto token_blocks = static_cast<int>(ceil_div(hidden, kThreads * kVector));
  launch<mhc_post_kernel, kThreads>(stream, {tokens * token_blocks}, checked(state, {tokens, 4, hidden}),
                                    checked(y, {tokens, hidden}), checked(post, {tokens, 4}),
                                    checked(comb, {tokens, 4, 4}), checked(out, {tokens, 4, hidden}), hidden,
                                    token_blocks);
}
