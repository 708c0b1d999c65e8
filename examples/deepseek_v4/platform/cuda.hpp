// device.hpp for NVIDIA GPUs from sm_80 on. DSV4_WGMMA is for sm_90a alone.
#pragma once

#include <cuda_runtime.h>

#include "platform/types.hpp"

#define DSV4_DEVICE __device__ __forceinline__
#define DSV4_KERNEL(...) __global__ __launch_bounds__(__VA_ARGS__)

namespace dsv4 {

constexpr const char* kPlatform = "cuda";
constexpr int kLanes = 32;
constexpr Fp8Form kNativeFp8 = Fp8Form::ocp;
#ifdef DSV4_WGMMA
constexpr int kGroupWaves = 4;
constexpr int kSharedBudget = 227 * 1024;
#else
constexpr int kGroupWaves = 1;
constexpr int kSharedBudget = 99 * 1024;  // The least of any card from sm_80 on.
#endif

DSV4_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
DSV4_DEVICE int block_x() { return static_cast<int>(blockIdx.x); }
DSV4_DEVICE int block_y() { return static_cast<int>(blockIdx.y); }
// The shuffle tells the compiler that the whole wave agrees, so what follows from it stays in uniform
// registers.
DSV4_DEVICE int wave_index() { return __shfl_sync(~0U, thread_index() / kLanes, 0); }
DSV4_DEVICE void sync_block() { __syncthreads(); }
DSV4_DEVICE void sync_wave() { __syncwarp(); }
DSV4_DEVICE std::uint32_t shuffle_xor(std::uint32_t value, int mask) {
  return __shfl_xor_sync(~0U, value, mask);
}
DSV4_DEVICE std::int32_t atomic_add(std::int32_t* target, std::int32_t value) {
  return atomicAdd(target, value);
}

DSV4_DEVICE char* shared_bytes() {
  extern __shared__ __align__(1024) char bytes[];
  return bytes;
}

DSV4_DEVICE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts to copy 16 bytes to shared memory, or zeros without reading `source` unless `valid`.
DSV4_DEVICE void copy_async(void* target, const void* source, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)), "l"(source),
               "r"(valid ? 16 : 0)
               : "memory");
}

// copy_async for data that the L2 cache should give up first.
DSV4_DEVICE void copy_async_once(void* target, const void* source, bool valid) {
  std::uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(
      "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(shared_address(target)),
      "l"(source), "r"(valid ? 16 : 0), "l"(policy)
      : "memory");
}

DSV4_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's copies but those of its last kPending commits.
template <int kPending>
DSV4_DEVICE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// wgmma reads shared memory by another path than loads do, which a barrier alone does not order.
DSV4_DEVICE void fence_tiles() {
#ifdef DSV4_WGMMA
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

DSV4_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DSV4_DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DSV4_DEVICE float fast_square_root(float x) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DSV4_DEVICE float fast_log2(float x) { return __log2f(x); }
DSV4_DEVICE float square_root(float x) { return sqrtf(x); }
DSV4_DEVICE float maximum(float a, float b) { return fmaxf(a, b); }
DSV4_DEVICE float minimum(float a, float b) { return fminf(a, b); }
DSV4_DEVICE float as_float(std::uint32_t bits) { return __uint_as_float(bits); }
DSV4_DEVICE std::uint32_t as_bits(float value) { return __float_as_uint(value); }

inline void check(cudaError_t status) {
  if (status != cudaSuccess) {
    cudaGetLastError();  // Or the next launch would report it again.
    throw std::runtime_error(cudaGetErrorString(status));
  }
}

template <auto kKernel, int kThreads, class Shared = NoShared, class... Arguments>
void launch_with(cudaLaunchAttribute* attribute, Stream stream, Grid grid, Arguments... arguments) {
  constexpr int kBytes = kSharedSize<Shared>;
  static_assert(kBytes <= kSharedBudget);
  if (!has_work(grid)) {
    return;
  }
  if (kBytes > 48 * 1024) {
    check(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
  }
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y)),
                                  dim3(kThreads),
                                  kBytes,
                                  static_cast<cudaStream_t>(stream),
                                  attribute,
                                  attribute == nullptr ? 0U : 1U};
  check(cudaLaunchKernelEx(&config, kKernel, arguments...));
}

template <auto kKernel, int kThreads, class Shared = NoShared, class... Arguments>
void launch(Stream stream, Grid grid, Arguments... arguments) {
  launch_with<kKernel, kThreads, Shared>(nullptr, stream, grid, arguments...);
}

}  // namespace dsv4
