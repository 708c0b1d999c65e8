// The executable and the shared libraries that the process has loaded.
#pragma once

#include <link.h>

#include <cstdint>
#include <exception>

namespace inlane {

enum class Modules : std::uint8_t {
  kAll,
  kFirst,  // enough for the loader's lock, and for the process's counts of loads and unloads
};

// Hold off forks around it. `visit` runs under the loader's lock, so it must not load or look up anything.
template <Modules Which = Modules::kAll, class Visit>
void for_each_module(Visit visit) {
  // Nothing may be thrown through the loader, which holds its lock.
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* data) noexcept {
        try {
          (*static_cast<Visit*>(data))(*module);
          return Which == Modules::kAll ? 0 : 1;
        } catch (const std::exception&) {
          return 1;
        }
      },
      &visit);
}

}  // namespace inlane
