// The numbers that were measured on a driver, and that NVIDIA does not document. Check each on a new one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace inlane {

struct FittedDriver {
  int version = 0;  // what cuDriverGetVersion says of it
  // A memset of one row and up to so many bytes does not run as a kernel.
  std::uint64_t largest_small_memset = 0;
  // With more kernels than this to start, one helper takes them all, last first.
  std::size_t most_direct_children = 0;
  // A kernel of so few blocks leaves most multiprocessors free for others.
  std::uint64_t most_blocks_of_a_small_kernel = 0;
  std::uint8_t priorities = 0;
};

// Driver 580, on an H100 and an H200.
inline constexpr FittedDriver kFitted{.version = 13000,
                                      .largest_small_memset = 4096,
                                      .most_direct_children = 6,
                                      .most_blocks_of_a_small_kernel = 32,
                                      .priorities = 6};

}  // namespace inlane
