// The step of sparse MLA's backward pass that adds up each KV row's gradient.
#pragma once

#include "kernels/sparse_mla.hpp"

namespace dsv4::attention {

// Tokens first to first + count, and their workspace.
struct Chunk {
  bf16* terms;            // [count, head_blocks, width, 512]: what a slot adds to the gradient of its row
  std::int32_t* readers;  // [rows, count]
  Index first;
  int count;
  int head_blocks;
};

// Adds the chunk's terms to d_kv. The chunk that starts at token 0 overwrites it.
void sum_kv_terms(Stream stream, const Problem& problem, const Chunk& chunk, float* d_kv);

}  // namespace dsv4::attention
