// Runs a kernel on the CPU, one block at a time, with a fiber for each thread.
//
// It is built to make mistakes show. Shared memory starts as NaN, and so does the target of a copy until its
// wait. A wave runs all the way to a barrier, and then the first wave that is not waiting goes on, in an
// order that flips from block to block. So some waves get as far ahead of the others as the barriers allow.
// Lanes that do not meet at the same shuffle or barrier are an error, and so is a barrier that never opens,
// or a copy that is never waited for.
#pragma once

#include <functional>

#include "platform/types.hpp"

namespace dsv4::harness {

struct LaunchSize {
  const void* kernel;
  int lanes;
  int threads;
  int shared_bytes;
};

LaunchSize declare(LaunchSize size);
void run(const LaunchSize& size, Grid grid, const std::function<void()>& thread_body);

// For the running thread.
int thread_index();
int block_x();
int block_y();
char* shared_bytes();
std::uint32_t shared_address(const void* pointer);
void sync_block();
void arrive_at(int barrier, int threads);
void wait_at(int barrier, int threads);
std::uint32_t shuffle_xor(std::uint32_t value, int mask);
void copy_async(void* target, const void* source, bool valid);
void commit_copies();
void wait_copies(int pending);

// What every lane of the wave passed, by lane. It is valid until the exchange after the next.
struct Words {
  std::uint64_t first;
  std::uint64_t second;
};
const Words* exchange(Words words);

// The matrix instructions, after the vendors' descriptions of their operands.
void mfma_16x16x16(float* sums, std::uint64_t a, std::uint64_t b);
void wgmma_64xNx16(float* upper_row, float* lower_row, int columns, std::uint64_t a, bool a_transposed,
                   std::uint64_t b, bool b_transposed);
// Its sums are fp32, where the hardware's keep fewer bits.
void wgmma_64x64x32_e4m3(float* upper_row, float* lower_row, std::uint64_t a, std::uint64_t b);

}  // namespace dsv4::harness

// A line for each kernel of the library: its symbol, its threads and its bytes of dynamic shared memory.
extern "C" const char* dsv4_launch_sizes();
