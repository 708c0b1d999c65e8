// Hooks that track which memory another GPU or process can reach.
#pragma once

#include "plugin/driver/next.hpp"

namespace inlane {

using Allocation = CUmemGenericAllocationHandle;

void note_shared_range(CUdeviceptr pointer) noexcept;
void note_shared_allocation(Allocation allocation) noexcept;

template <class Ticket>
CUresult offer_ipc_memory(Next<Ticket*, CUdeviceptr> next, Ticket* ticket, CUdeviceptr pointer) {
  const CUresult status = next(ticket, pointer);
  if (status == CUDA_SUCCESS) {
    note_shared_range(pointer);
  }
  return status;
}

template <class... Rest>
CUresult open_ipc_memory(Next<CUdeviceptr*, Rest...> next, CUdeviceptr* pointer, Rest... rest) {
  const CUresult status = next(pointer, rest...);
  if (status == CUDA_SUCCESS) {
    note_shared_range(*pointer);
  }
  return status;
}

template <class... Rest>
CUresult export_allocation(Next<void*, Allocation, Rest...> next, void* ticket, Allocation allocation,
                           Rest... rest) {
  const CUresult status = next(ticket, allocation, rest...);
  if (status == CUDA_SUCCESS) {
    note_shared_allocation(allocation);
  }
  return status;
}

template <class... Rest>
CUresult create_shared_allocation(Next<Allocation*, Rest...> next, Allocation* allocation, Rest... rest) {
  const CUresult status = next(allocation, rest...);
  if (status == CUDA_SUCCESS) {
    note_shared_allocation(*allocation);
  }
  return status;
}

CUresult release_allocation(Next<Allocation> next, Allocation allocation);

}  // namespace inlane
