// What the arguments of a cuBLAS call tell about its kernels. plugin/hooks/cublas_hooks.cpp sees the calls.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "capture/kernels/operands.hpp"

namespace inlane::cublas {

// A batch of column-major matrices. `type` is a cudaDataType, and the strides count elements.
struct Matrices {
  int type = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t column_stride = 0;
  std::int64_t count = 1;
  std::int64_t stride = 0;
};

// Returns their size in bytes, or 0 unless they fill one range with no gap.
std::uint64_t extent_of(const Matrices& matrices);

struct Workspace {
  const void* start = nullptr;
  std::uint64_t size = 0;
};

struct Product {
  std::vector<Operand> operands;
  Workspace workspace{};
};

// Gives a use to each pointer that is an operand or lies in the workspace. `kernels` are all those of the
// call, in the order in which they run.
void explain(const Product& product, std::span<const std::span<Touch>> kernels);

}  // namespace inlane::cublas
