// What a kernel may assume of its device. cuda.hpp, hip.hpp and cpu.hpp each define the same names:
//
//   kPlatform, kLanes       the platform's name, and the threads of a wave
//   kGroupWaves             the waves that share one matrix instruction (see tiles.hpp)
//   kSharedBudget           the bytes of shared memory (LDS) that a block may use
//   kNativeFp8              the FP8 form that the matrix units read
//   DSV4_KERNEL             takes a block's threads, and optionally how many blocks a CUDA multiprocessor
//                           must have the registers for
//   thread_index, block_x, block_y, wave_index, sync_block, sync_wave, shuffle_xor, atomic_add, shared_bytes
//   copy_async, copy_async_once, commit_copies, wait_copies, fence_tiles
//   fast_exp2, fast_log2, fast_reciprocal, fast_square_root, square_root, maximum, minimum
//   Stream, launch
//
// Every lane of a wave must reach a shuffle, wave_index or sync_wave, and every thread of a block a barrier.
#pragma once

#if defined(DSV4_CPU_LANES)
#include "platform/cpu.hpp"
#elif defined(__HIP__)
#include "platform/hip.hpp"
#elif defined(__CUDACC__)
#include "platform/cuda.hpp"
#else
#error "Compile the kernels as CUDA or HIP, or define DSV4_CPU_LANES."
#endif

namespace dsv4 {

constexpr float kInfinity = __builtin_huge_valf();
constexpr float kLog2E = 1.4426950408889634F;
constexpr float kLn2 = 0.6931471805599453F;

DSV4_DEVICE int lane_index() { return thread_index() % kLanes; }

template <int kThreads>
DSV4_DEVICE Index grid_thread_index() {
  return Index{block_x()} * kThreads + thread_index();
}

template <class Shared>
DSV4_DEVICE Shared& shared_memory() {
  return *reinterpret_cast<Shared*>(shared_bytes());
}

DSV4_DEVICE float shuffle_xor(float value, int mask) { return as_float(shuffle_xor(as_bits(value), mask)); }

// The sum over kCount lanes that lie kStep apart. Each of them gets the same bits.
template <int kCount, int kStep = 1>
DSV4_DEVICE float lane_sum(float value) {
#pragma unroll
  for (int mask = kStep; mask < kCount * kStep; mask *= 2) {
    value += shuffle_xor(value, mask);
  }
  return value;
}

template <int kCount, int kStep = 1>
DSV4_DEVICE float lane_max(float value) {
#pragma unroll
  for (int mask = kStep; mask < kCount * kStep; mask *= 2) {
    value = maximum(value, shuffle_xor(value, mask));
  }
  return value;
}

DSV4_DEVICE std::uint32_t wave_max(std::uint32_t value) {
#ifdef __CUDA_ARCH__
  return __reduce_max_sync(~0U, value);
#else
#pragma unroll
  for (int mask = 1; mask < kLanes; mask *= 2) {
    const std::uint32_t other = shuffle_xor(value, mask);
    value = other > value ? other : value;
  }
  return value;
#endif
}

// A kernel may use one `sums` once: a second sum would overwrite what slower waves still read.
template <int kWaves>
DSV4_DEVICE float block_sum(float value, float (&sums)[kWaves]) {
  value = lane_sum<kLanes>(value);
  const int own_wave = wave_index();
  if (lane_index() == 0) {
    sums[own_wave] = value;
  }
  sync_block();
  float total = 0;
#pragma unroll
  for (int wave = 0; wave < kWaves; ++wave) {
    total += sums[wave];
  }
  return total;
}

DSV4_DEVICE float fast_exp(float x) { return fast_exp2(x * kLog2E); }
DSV4_DEVICE float sigmoid(float x) { return fast_reciprocal(1 + fast_exp(-x)); }

// The factor of an RMS norm over `count` values whose squares add up to `squares`.
DSV4_DEVICE float inverse_rms(float squares, int count, float epsilon) {
  return 1 / square_root(squares / static_cast<float>(count) + epsilon);
}

}  // namespace dsv4
