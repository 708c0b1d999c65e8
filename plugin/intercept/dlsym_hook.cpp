// libcudart imports no driver symbol: it finds cuGetProcAddress with dlsym. So inlane exports dlsym too.
#include <dlfcn.h>

#include "plugin/intercept/intercept.hpp"
#include "plugin/intercept/jumps.hpp"
#include "plugin/system/loader.hpp"

namespace inlane {
namespace {

void* find_intercepted(void* handle, const char* symbol) {
  const std::size_t entry = find_entry(symbol).value_or(0);
  const void* plain = loader::libc_dlsym()(handle, symbol);
  const bool in_driver = loader::is_drivers(symbol, plain);
  if (is_own_export(entry, plain) && loader::next_symbol(symbol) == nullptr) {
    // Our export must not make the program believe that there is a driver. This fails, and sets dlerror().
    void* volatile missing = loader::libc_dlsym()(RTLD_NEXT, symbol);  // volatile: no tail call
    return missing;
  }
  void* found = loader::next_dlsym()(handle, symbol);
  return found != nullptr && in_driver ? wrap(entry, found) : found;
}

void* find_unknown_version(void* handle, const char* symbol) {
  void* found = loader::next_dlsym()(handle, symbol);
  if (found != nullptr) {
    lose_sight_of(symbol);
  }
  return found;
}

}  // namespace

// Chooses the function that serves a dlsym call. Allocators and sanitizers call dlsym before they work, so
// the common path allocates nothing and calls no string function.
extern "C" [[gnu::used]] loader::Dlsym inlane_route_dlsym(void* handle, const char* symbol) noexcept {
  // RTLD_NEXT needs no help: a caller before us gets our export, and one after us must not.
  if (handle != RTLD_NEXT && symbol != nullptr && symbol[0] == 'c' && symbol[1] == 'u') {
    if (find_entry(symbol)) {
      return find_intercepted;
    }
    if (is_unknown_version(symbol)) {
      return find_unknown_version;
    }
  }
  return loader::next_dlsym();
}

}  // namespace inlane

// dlsym reads its return address to learn who is asking, so it has to be reached by a jump, never by a call.
asm(INLANE_ROUTED_JUMP("dlsym", "inlane_route_dlsym"));
