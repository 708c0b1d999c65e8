// Finds the loaded driver's own functions, where the preload's dlsym would answer with its hooks.
#pragma once

#include <dlfcn.h>

#include "plugin/system/loader.hpp"

namespace inlane::testing {

// Null if there is no driver, or it lacks the function.
template <class Function>
Function past_the_preload(const char* name) {
  const auto libc_dlsym =
      reinterpret_cast<loader::Dlsym>(dlvsym(RTLD_DEFAULT, "dlsym", loader::kDlsymVersion));
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return driver == nullptr ? nullptr : reinterpret_cast<Function>(libc_dlsym(driver, name));
}

}  // namespace inlane::testing
