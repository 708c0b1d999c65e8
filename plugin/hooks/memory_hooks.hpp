// Hooks that keep the memory map.
#pragma once

#include <functional>
#include <tuple>

#include "capture/graph/access.hpp"
#include "plugin/driver/next.hpp"

namespace inlane {

void note_allocated(BufferKind kind, std::uint64_t start, std::uint64_t size, bool pooled = false) noexcept;

// Retires the blocks of the range if `free` succeeds.
CUresult free_blocks(BufferKind kind, std::uint64_t start, std::uint64_t size,
                     const std::function<CUresult()>& free);

bool is_captured(Stream stream) noexcept;
void note_tensor_map(const CUtensorMap* map, const void* address) noexcept;

template <BufferKind Kind, class Pointer, class... Rest>
CUresult allocate(Next<Pointer*, std::size_t, Rest...> next, Pointer* pointer, std::size_t size,
                  Rest... rest) {
  const CUresult status = next(pointer, size, rest...);
  if (status == CUDA_SUCCESS) {
    if constexpr (Kind == BufferKind::kStreamOrdered) {
      note_allocated(Kind, as_address(*pointer), size,
                     is_captured({next, std::get<CUstream>(std::tuple(rest...))}));
    } else {
      note_allocated(Kind, as_address(*pointer), size);
    }
  }
  return status;
}

template <class... Rest>
CUresult encode_tensor_map(Next<CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, Rest...> next,
                           CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                           Rest... rest) {
  const CUresult status = next(map, type, rank, address, rest...);
  if (status == CUDA_SUCCESS) {
    note_tensor_map(map, address);
  }
  return status;
}

CUresult move_tensor_map(Next<CUtensorMap*, void*> next, CUtensorMap* map, void* address);
CUresult allocate_rows(Next<CUdeviceptr*, std::size_t*, std::size_t, std::size_t, unsigned> next,
                       CUdeviceptr* pointer, std::size_t* pitch, std::size_t width, std::size_t height,
                       unsigned element_size);
CUresult pin_memory(Next<void*, std::size_t, unsigned> next, void* pointer, std::size_t size, unsigned flags);
CUresult free_pinned(Next<void*> next, void* pointer);
CUresult free_memory(Next<CUdeviceptr> next, CUdeviceptr pointer);
CUresult free_on_stream(Next<CUdeviceptr, CUstream> next, CUdeviceptr pointer, CUstream stream);
CUresult free_addresses(Next<CUdeviceptr, std::size_t> next, CUdeviceptr pointer, std::size_t size);
CUresult map_memory(
    Next<CUdeviceptr, std::size_t, std::size_t, CUmemGenericAllocationHandle, unsigned long long> next,
    CUdeviceptr pointer, std::size_t size, std::size_t offset, CUmemGenericAllocationHandle allocation,
    unsigned long long flags);
CUresult unmap_memory(Next<CUdeviceptr, std::size_t> next, CUdeviceptr pointer, std::size_t size);

}  // namespace inlane
