// The rotary map or its inverse, with no norm.
#include "kernels/kernels.hpp"
#include "kernels/rotary.hpp"

namespace dsv4::rotation {

constexpr int kThreads = 256;

// Visits each row's last `visited` channels: all of them, or in place only the rotary ones.
DSV4_KERNEL(kThreads)
void rotary_kernel(const bf16* x, const float* angles, bf16* out, int heads, int width, int visited,
                   int token_blocks, float direction) {
  const Index token = block_x() / token_blocks;
  const int item = (block_x() % token_blocks * kThreads + thread_index()) * kVector;
  if (item >= heads * visited) {
    return;
  }
  const int column = width - visited + item % visited;
  const Index offset = (token * heads + item / visited) * width + column;
  Packed values = load_packed(x + offset);
  if (const int channel = column - (width - kRotaryChannels); channel >= 0) {
    values = pack(rotate(unpack(values), angles + token * kRotaryChannels + channel, direction));
  }
  store_packed(out + offset, values);
}

}  // namespace dsv4::rotation

void dsv4::rotary(Stream stream, Input<bf16, 3> x, Input<float, 3> angles, bool inverse,
                  Tensor<bf16, 3> out) {
  using namespace rotation;
  const Index tokens = x.shape[0];
  const int heads = checked_size("the number of heads", x.shape[1], 1, 1 << 15);
  const int width = checked_size("the width", x.shape[2], kVector, 1 << 15);
  require(width >= kRotaryChannels, "the width is ", width, ", but a rotated row has at least 64 channels");
  const int visited = x.data == out.data ? kRotaryChannels : width;
  const auto token_blocks = static_cast<int>(ceil_div(heads * visited, kThreads * kVector));
  launch<rotary_kernel, kThreads>(stream, {tokens * token_blocks}, checked(x),
                                  checked(angles, {tokens, 32, 2}), checked(out, x.shape), heads, width,
                                  visited, token_blocks, inverse ? -1.0F : 1.0F);
}
