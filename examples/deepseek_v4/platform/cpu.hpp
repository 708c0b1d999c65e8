// device.hpp for the CPU harness. With 32 lanes it has the limits and matrix instruction of sm_90a, and with
// 64 those of gfx942.
#pragma once

#include <bit>
#include <cmath>
#include <utility>

#include "platform/cpu_harness.hpp"

#define DSV4_DEVICE inline
#define DSV4_KERNEL(...)
#if DSV4_CPU_LANES == 32
#define DSV4_WGMMA
#endif

namespace dsv4 {

constexpr const char* kPlatform = "cpu";
constexpr int kLanes = DSV4_CPU_LANES;
constexpr Fp8Form kNativeFp8 = kLanes == 32 ? Fp8Form::ocp : Fp8Form::fnuz;
constexpr int kGroupWaves = kLanes == 32 ? 4 : 1;
constexpr int kSharedBudget = (kLanes == 32 ? 227 : 64) * 1024;

using harness::block_x;
using harness::block_y;
using harness::commit_copies;
using harness::copy_async;
using harness::mfma_16x16x16;
using harness::shared_address;
using harness::shared_bytes;
using harness::shuffle_xor;
using harness::sync_block;
using harness::thread_index;

// It is a shuffle on CUDA, so a wave that does not call it as a whole must fail here too.
inline int wave_index() {
  return static_cast<int>(shuffle_xor(static_cast<std::uint32_t>(thread_index() / kLanes), 0));
}

inline void sync_wave() { harness::exchange({}); }

// One thread runs at a time.
inline std::int32_t atomic_add(std::int32_t* target, std::int32_t value) {
  return std::exchange(*target, *target + value);
}

inline void copy_async_once(void* target, const void* source, bool valid) {
  copy_async(target, source, valid);
}

template <int kPending>
void wait_copies() {
  harness::wait_copies(kPending);
}

inline void fence_tiles() {}

inline float fast_exp2(float x) { return std::exp2(x); }
inline float fast_log2(float x) { return std::log2(x); }
inline float fast_reciprocal(float x) { return 1 / x; }
inline float fast_square_root(float x) { return std::sqrt(x); }
inline float square_root(float x) { return std::sqrt(x); }
inline float maximum(float a, float b) { return std::fmax(a, b); }
inline float minimum(float a, float b) { return std::fmin(a, b); }
inline float as_float(std::uint32_t bits) { return std::bit_cast<float>(bits); }
inline std::uint32_t as_bits(float value) { return std::bit_cast<std::uint32_t>(value); }

// Set when the library loads, so the list of launch sizes also holds kernels that never ran.
template <auto kKernel, int kThreads, int kBytes>
inline const harness::LaunchSize kLaunchSize =
    harness::declare({reinterpret_cast<const void*>(kKernel), kLanes, kThreads, kBytes});

template <auto kKernel, int kThreads, class Shared = NoShared, class... Arguments>
void launch(Stream /*stream*/, Grid grid, Arguments... arguments) {
  static_assert(kSharedSize<Shared> <= kSharedBudget && kThreads % kLanes == 0);
  if (has_work(grid)) {
    harness::run(kLaunchSize<kKernel, kThreads, kSharedSize<Shared>>, grid, [&] { kKernel(arguments...); });
  }
}

}  // namespace dsv4
