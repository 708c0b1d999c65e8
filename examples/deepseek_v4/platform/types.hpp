// The types that host code and kernels share. It needs no GPU compiler.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>

namespace dsv4 {

// Element offsets pass 2^31 at real sequence lengths.
using Index = std::int64_t;

struct bf16 {
  std::uint16_t bits;
};

// E4M3 as NVIDIA and gfx950 read it, and as gfx942 does: bias 8, no -0, and 0x80 for NaN.
enum class Fp8Form : std::uint8_t { ocp, fnuz };

// A cudaStream_t or a hipStream_t. The CPU harness ignores it.
using Stream = void*;

struct Grid {
  Index x;
  Index y = 1;
};

struct NoShared {};

// Throws std::invalid_argument, with the parts as its message.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) {
    refuse(parts...);
  }
}

// Whether the grid has any block. Refuses one that some platform could not launch.
inline bool has_work(Grid grid) {
  require(grid.x <= INT32_MAX && grid.y <= UINT16_MAX, "the input is too large for one launch: it needs ",
          grid.x, " by ", grid.y, " blocks");
  return grid.x > 0 && grid.y > 0;
}

constexpr Index ceil_div(Index count, Index step) { return (count + step - 1) / step; }

template <class Shared>
constexpr int kSharedSize = sizeof(Shared);
template <>
inline constexpr int kSharedSize<NoShared> = 0;

}  // namespace dsv4
