#include "plugin/hooks/torch_hooks.hpp"

#include <optional>
#include <utility>

#include "plugin/hooks/memory_hooks.hpp"
#include "plugin/state/process.hpp"
#include "plugin/system/loader.hpp"

// c10::reportMemoryUsageToProfiler(void*, int64_t, size_t, size_t, c10::Device). libc10_cuda calls it in
// libc10 for every block that it hands out or takes back, whether a profiler runs or not. A PyTorch with
// another signature has another symbol, and then inlane merely sees no tensors.
#define INLANE_TORCH_SYMBOL "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

namespace inlane {

struct TorchDevice {
  std::int8_t type;
  std::int8_t index;
};

namespace {

constexpr std::int8_t kCudaDevice = 1;

constinit thread_local std::optional<bool> t_asked_about_capturing;

void note_tensor(std::uint64_t start, std::int64_t size) {
  if (size < 0) {
    Process* state = existing_process();
    if (state != nullptr && !state->memory.free_young_tensor(start)) {
      free_blocks(BufferKind::kTensor, start, 1, [] { return CUDA_SUCCESS; });
    }
    return;
  }
  // torch.compile chooses the pool by thread, and so does not ask.
  const std::optional<bool> asked = std::exchange(t_asked_about_capturing, std::nullopt);
  Process* state = capturing_process();
  const bool pooled = state != nullptr && (asked ? *asked : state->captures.this_thread_captures());
  if (size != 0) {
    guarded([&] { process().memory.add_tensor(start, static_cast<std::uint64_t>(size), pooled); });
  }
}

}  // namespace

void note_capture_query(bool capturing) noexcept {
  t_asked_about_capturing = capturing_process() == nullptr ? std::nullopt : std::optional(capturing);
}

extern "C" [[gnu::visibility("default")]] void report_torch_memory(
    void* pointer, std::int64_t size, std::size_t allocated, std::size_t reserved,
    TorchDevice device) asm(INLANE_TORCH_SYMBOL);

void report_torch_memory(void* pointer, std::int64_t size, std::size_t allocated, std::size_t reserved,
                         TorchDevice device) {
  if (device.type == kCudaDevice && !disabled()) {
    note_tensor(as_address(pointer), size);
  }
  using Function = decltype(&report_torch_memory);
  static constinit std::atomic<Function> cache;
  Function real = cache.load(std::memory_order_acquire);
  if (real == nullptr) {
    real = reinterpret_cast<Function>(
        loader::symbol_for_caller(INLANE_TORCH_SYMBOL, __builtin_return_address(0)));
    cache.store(real, std::memory_order_release);
  }
  if (real != nullptr) {
    real(pointer, size, allocated, reserved, device);
  }
}

}  // namespace inlane
