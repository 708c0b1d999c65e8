// The RMS norm of each row, with an optional gain and an optional rotation, rounded once.
#include "kernels/kernels.hpp"
#include "kernels/rotary.hpp"

namespace dsv4::normalization {

constexpr int kThreads = 256;

struct Shared {
  float sums[kThreads / kLanes];
};

// kRowThreads threads keep a row in registers, kVectors vectors each.
template <int kRowThreads, int kVectors>
DSV4_KERNEL(kThreads)
void rms_norm_kernel(const bf16* x, const float* gain, const float* angles, bf16* out, int rows, int heads,
                     int width, float epsilon) {
  const int row = block_x() * (kThreads / kRowThreads) + thread_index() / kRowThreads;
  const auto column_of = [](int i) { return (i * kRowThreads + thread_index() % kRowThreads) * kVector; };
  const int end = row < rows ? width : 0;
  Packed kept[kVectors];
#pragma unroll
  for (int i = 0; i < kVectors; ++i) {
    kept[i] = column_of(i) < end ? load_packed(x + Index{row} * width + column_of(i)) : Packed{};
  }
  float squares = 0;
#pragma unroll
  for (int i = 0; i < kVectors; ++i) {
    squares += dot(unpack(kept[i]), unpack(kept[i]));
  }
  if constexpr (kRowThreads == kThreads) {
    squares = block_sum(squares, shared_memory<Shared>().sums);
  } else {
    squares = lane_sum<kRowThreads>(squares);
  }
  const float factor = inverse_rms(squares, width, epsilon);
#pragma unroll
  for (int i = 0; i < kVectors; ++i) {
    const int column = column_of(i);
    if (column < end) {
      Floats values = unpack(kept[i]);
      const Floats gains = gain != nullptr ? load(gain + column) : Floats{{1, 1, 1, 1, 1, 1, 1, 1}};
#pragma unroll
      for (int j = 0; j < kVector; ++j) {
        values[j] *= factor * gains[j];
      }
      if (const int channel = column - (width - kRotaryChannels); angles != nullptr && channel >= 0) {
        values = rotate(values, angles + Index{row / heads} * kRotaryChannels + channel, 1);
      }
      store(out + Index{row} * width + column, values);
    }
  }
}

template <int kRowThreads, int kVectors, class... Arguments>
void launch_rows(Stream stream, Index rows, Arguments... arguments) {
  launch<rms_norm_kernel<kRowThreads, kVectors>, kThreads, Shared>(
      stream, {ceil_div(rows * kRowThreads, kThreads)}, arguments...);
}

}  // namespace dsv4::normalization

void dsv4::rms_norm(Stream stream, Input<bf16, 3> x, OptionalInput<float, 1> gain,
                    OptionalInput<float, 3> angles, float epsilon, Tensor<bf16, 3> out) {
  using namespace normalization;
  const int heads = checked_size("the number of heads", x.shape[1]);
  const int width = checked_size("the width", x.shape[2], kVector, 8192);
  const Index rows = x.shape[0] * heads;
  require(rows <= 1 << 30, "there are ", rows, " rows, but one launch takes at most 2^30");
  require(!angles || width >= kRotaryChannels, "the width is ", width,
          ", but a rotated row has at least 64 channels");
  const auto with = [&](auto launcher) {
    launcher(stream, rows, checked(x), checked(gain, {width}), checked(angles, {x.shape[0], 32, 2}),
             checked(out, x.shape), static_cast<int>(rows), heads, width, epsilon);
  };
  if (width <= 128) {
    with([](auto... arguments) { launch_rows<8, 2>(arguments...); });
  } else if (width <= 512) {
    with([](auto... arguments) { launch_rows<32, 2>(arguments...); });
  } else if (width <= 1024) {
    with([](auto... arguments) { launch_rows<32, 4>(arguments...); });
  } else if (width <= 4096) {
    with([](auto... arguments) { launch_rows<kThreads, 2>(arguments...); });
  } else {
    with([](auto... arguments) { launch_rows<kThreads, 4>(arguments...); });
  }
}
