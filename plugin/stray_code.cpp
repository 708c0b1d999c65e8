#include "plugin/stray_code.hpp"

#include <algorithm>

#include "plugin/process.hpp"
#include "plugin/work_hooks.hpp"

namespace inlane {
namespace {

using Codes = std::vector<std::shared_ptr<StrayCode>>;

template <class Holds, class Unload>
CUresult unload_unless_claimed(Holds holds, Unload unload) {
  bool unclaimed = true;
  if (Process* state = existing_process()) {
    guarded_twice([&] {
      Codes held = state->stray_code.with([](const Codes& all) { return all; });
      std::erase_if(held, [&](const auto& code) { return !holds(*code); });
      unclaimed = std::ranges::none_of(held, &StrayCode::is_claimed) &&
                  std::ranges::all_of(held, &StrayCode::give_up);
    });
  }
  const CUresult status = unclaimed ? unload() : CUDA_SUCCESS;
  if (status == CUDA_SUCCESS) {
    forget_last_kernels();
  }
  return status;
}

}  // namespace

std::shared_ptr<StrayCode> code_of(Process& state, CUfunction function, const std::string& kernel) {
  CUmodule module = driver::module_of(function);
  return state.stray_code.with([&](Codes& all) {
    std::erase_if(all, [](const auto& code) { return code->is_unloaded(); });
    const auto found = std::ranges::find_if(
        all, [&](const auto& code) { return code->module() == module && code->kernel() == kernel; });
    return found != all.end() ? *found : all.emplace_back(std::make_shared<StrayCode>(module, kernel));
  });
}

CUresult unload_code(Next<CUmodule> next, CUmodule module) {
  return unload_unless_claimed([&](const StrayCode& code) { return code.module() == module; },
                               [&] { return next(module); });
}

// Asking a library for its module would load it into the current context, so the kernel's name has to serve.
CUresult unload_code(Next<CUlibrary> next, CUlibrary library) {
  const auto holds = [&](const StrayCode& code) { return driver::has_kernel(library, code.kernel()); };
  return unload_unless_claimed(holds, [&] { return next(library); });
}

}  // namespace inlane
