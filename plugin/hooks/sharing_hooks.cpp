#include "plugin/hooks/sharing_hooks.hpp"

#include "plugin/state/process.hpp"

namespace inlane {

void note_shared_range(CUdeviceptr pointer) noexcept {
  guarded([&] {
    const driver::PointerInfo info = driver::pointer_info(pointer);
    process().memory.remote.with([&](RemoteMemory& memory) { memory.share_range(info.start, info.size); });
  });
}

void note_shared_allocation(Allocation allocation) noexcept {
  guarded([&] { process().memory.remote.with([&](RemoteMemory& memory) { memory.share(allocation); }); });
}

CUresult release_allocation(Next<Allocation> next, Allocation allocation) {
  // Forgotten first, since another thread may be given the handle at once.
  if (Process* state = existing_process()) {
    state->memory.remote.with([&](RemoteMemory& memory) { memory.release(allocation); });
  }
  return next(allocation);
}

}  // namespace inlane
