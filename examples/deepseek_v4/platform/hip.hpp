// device.hpp for gfx942. Compiler builtins stand in for HIP's device functions, so it needs no device
// libraries.
#pragma once

#include <hip/hip_runtime.h>

#include <cstring>

#include "platform/types.hpp"

#define DSV4_DEVICE __device__ inline __attribute__((always_inline))
#define DSV4_KERNEL(threads, ...) __global__ __attribute__((amdgpu_flat_work_group_size(threads, threads)))

namespace dsv4 {

constexpr const char* kPlatform = "hip";
constexpr int kLanes = 64;
constexpr Fp8Form kNativeFp8 = Fp8Form::fnuz;
constexpr int kGroupWaves = 1;
constexpr int kSharedBudget = 64 * 1024;

DSV4_DEVICE int thread_index() { return static_cast<int>(__builtin_amdgcn_workitem_id_x()); }
DSV4_DEVICE int block_x() { return static_cast<int>(__builtin_amdgcn_workgroup_id_x()); }
DSV4_DEVICE int block_y() { return static_cast<int>(__builtin_amdgcn_workgroup_id_y()); }
DSV4_DEVICE int wave_index() { return __builtin_amdgcn_readfirstlane(thread_index() / kLanes); }

DSV4_DEVICE void sync_block() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DSV4_DEVICE void sync_wave() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

DSV4_DEVICE std::uint32_t shuffle_xor(std::uint32_t value, int mask) {
  const int source_byte = 4 * ((thread_index() % kLanes) ^ mask);
  return static_cast<std::uint32_t>(__builtin_amdgcn_ds_bpermute(source_byte, static_cast<int>(value)));
}

DSV4_DEVICE std::int32_t atomic_add(std::int32_t* target, std::int32_t value) {
  return __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
}

DSV4_DEVICE char* shared_bytes() {
  extern __shared__ __attribute__((aligned(1024))) char bytes[];
  return bytes;
}

// gfx942 has no 16-byte copy straight into LDS, so this one passes through registers and needs no wait.
DSV4_DEVICE void copy_async(void* target, const void* source, bool valid) {
  using Words = std::uint32_t __attribute__((ext_vector_type(4)));
  *static_cast<Words*>(target) = valid ? *static_cast<const Words*>(source) : Words{};
}

DSV4_DEVICE void copy_async_once(void* target, const void* source, bool valid) {
  copy_async(target, source, valid);
}
DSV4_DEVICE void commit_copies() {}
template <int kPending>
DSV4_DEVICE void wait_copies() {}
DSV4_DEVICE void fence_tiles() {}

DSV4_DEVICE float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
DSV4_DEVICE float fast_log2(float x) { return __builtin_amdgcn_logf(x); }
DSV4_DEVICE float fast_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
DSV4_DEVICE float fast_square_root(float x) { return __builtin_amdgcn_sqrtf(x); }
DSV4_DEVICE float square_root(float x) { return __builtin_sqrtf(x); }
DSV4_DEVICE float maximum(float a, float b) { return __builtin_fmaxf(a, b); }
DSV4_DEVICE float minimum(float a, float b) { return __builtin_fminf(a, b); }
DSV4_DEVICE float as_float(std::uint32_t bits) { return __builtin_bit_cast(float, bits); }
DSV4_DEVICE std::uint32_t as_bits(float value) { return __builtin_bit_cast(std::uint32_t, value); }

// Lane l holds a[l % 16][4 * (l / 16) + i] and the same of b, and adds to (a b^T)[4 * (l / 16) + i][l % 16].
DSV4_DEVICE void mfma_16x16x16(float* sums, std::uint64_t a, std::uint64_t b) {
  using Shorts = short __attribute__((ext_vector_type(4)));
  using Floats = float __attribute__((ext_vector_type(4)));
  const Floats result =
      __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(__builtin_bit_cast(Shorts, a), __builtin_bit_cast(Shorts, b),
                                                Floats{sums[0], sums[1], sums[2], sums[3]}, 0, 0, 0);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    sums[i] = result[i];
  }
}

template <auto kKernel, int kThreads, class Shared = NoShared, class... Arguments>
void launch(Stream stream, Grid grid, Arguments... arguments) {
  constexpr int kBytes = kSharedSize<Shared>;
  static_assert(kBytes <= kSharedBudget);
  if (!has_work(grid)) {
    return;
  }
  kKernel<<<dim3(static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y)), dim3(kThreads), kBytes,
            static_cast<hipStream_t>(stream)>>>(arguments...);
  if (const hipError_t status = hipGetLastError(); status != hipSuccess) {
    throw std::runtime_error(hipGetErrorString(status));
  }
}

}  // namespace dsv4
