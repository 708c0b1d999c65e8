#include "plugin/hooks/unload_hooks.hpp"

#include <algorithm>

#include "plugin/state/process.hpp"

namespace inlane {
namespace {

template <class Holds, class Unload>
CUresult unload_unless_claimed(const void* module, Holds holds, Unload unload) {
  bool unclaimed = true;
  if (Process* state = existing_process()) {
    guarded_twice([&] {
      std::vector<std::shared_ptr<StrayCode>> held = state->strays.codes();
      std::erase_if(held, [&](const auto& code) { return !holds(*code); });
      unclaimed = std::ranges::none_of(held, &StrayCode::is_claimed) &&
                  std::ranges::all_of(held, &StrayCode::give_up);
    });
    // Afterwards would be too late, since another thread may then be given the same handle.
    if (unclaimed) {
      guarded([&] { state->memory.unload_code(module); });
    }
  }
  const CUresult status = unclaimed ? unload() : CUDA_SUCCESS;
  if (Process* state = capturing_process(); state != nullptr && status == CUDA_SUCCESS) {
    state->captures.forget_last_kernels();
  }
  return status;
}

}  // namespace

CUresult unload_code(Next<CUmodule> next, CUmodule module) {
  return unload_unless_claimed(
      module, [&](const StrayCode& code) { return code.module() == module; }, [&] { return next(module); });
}

// Asking a library for its module would load it into the current context, so the kernel's name has to serve.
CUresult unload_code(Next<CUlibrary> next, CUlibrary library) {
  const auto holds = [&](const StrayCode& code) { return driver::has_kernel(library, code.kernel()); };
  return unload_unless_claimed(library, holds, [&] { return next(library); });
}

}  // namespace inlane
