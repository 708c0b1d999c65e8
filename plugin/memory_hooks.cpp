#include "plugin/memory_hooks.hpp"

#include "plugin/process.hpp"

namespace inlane {
namespace {

template <class Change>
void add(Change change) noexcept {
  guarded([&] { process().shared_memory.with(change); });
}

// Called before the driver frees something, since another thread may be given its address or handle at once.
template <class Change>
void remove(Change change) noexcept {
  if (Process* state = existing_process()) {
    state->shared_memory.with(change);
  }
}

}  // namespace

void note_shared_range(CUdeviceptr pointer) noexcept {
  guarded([&] {
    const driver::PointerInfo info = driver::pointer_info(pointer);
    add([&](SharedMemory& memory) { memory.share_range(info.start, info.size); });
  });
}

void note_shared_allocation(Allocation allocation) noexcept {
  add([&](SharedMemory& memory) { memory.share(allocation); });
}

CUresult free_memory(Next<CUdeviceptr> next, CUdeviceptr pointer) {
  remove([&](SharedMemory& memory) { memory.unmap(pointer, 1); });
  return next(pointer);
}

CUresult map_memory(Next<CUdeviceptr, size_t, size_t, Allocation, unsigned long long> next,
                    CUdeviceptr pointer, size_t size, size_t offset, Allocation allocation,
                    unsigned long long flags) {
  const CUresult status = next(pointer, size, offset, allocation, flags);
  if (status == CUDA_SUCCESS) {
    add([&](SharedMemory& memory) { memory.map(pointer, size, allocation); });
  }
  return status;
}

CUresult unmap_memory(Next<CUdeviceptr, size_t> next, CUdeviceptr pointer, size_t size) {
  remove([&](SharedMemory& memory) { memory.unmap(pointer, size); });
  return next(pointer, size);
}

CUresult release_allocation(Next<Allocation> next, Allocation allocation) {
  remove([&](SharedMemory& memory) { memory.release(allocation); });
  return next(allocation);
}

}  // namespace inlane
