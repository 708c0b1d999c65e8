// Stands between plugin/driver/driver.cpp and any driver, in libinlane_failing.so, and fails one of the
// calls.
#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "plugin/driver/cuda.hpp"
#include "tests/support/past_preload.hpp"

namespace {

// Every argument of the Driver API that inlane passes is a word, and a callee ignores further ones.
using Word = std::uintptr_t;
using Function = CUresult (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

struct Target {
  const char* name = nullptr;
  Function function = nullptr;
};

constexpr std::size_t kMostFunctions = 128;
std::array<Target, kMostFunctions> g_targets;
std::size_t g_used = 0;
int g_calls_left = 0;
const char* g_failed = nullptr;

template <std::size_t Slot, class... Words>
CUresult forward(Words... words) {
  if (std::exchange(g_calls_left, std::max(g_calls_left - 1, 0)) == 1) {
    g_failed = g_targets[Slot].name;
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return g_targets[Slot].function(words...);
}

constexpr auto kForwarders = []<std::size_t... Slots>(std::index_sequence<Slots...>) {
  return std::array<Function, kMostFunctions>{forward<Slots>...};
}(std::make_index_sequence<kMostFunctions>());

}  // namespace

// The linker puts this in the place of loader::driver_symbol.
[[gnu::visibility("default")]] void* find_failing(const char* name) asm("__wrap_" INLANE_DRIVER_SYMBOL);

void* find_failing(const char* name) {
  const auto real = inlane::testing::past_the_preload<Function>(name);
  if (real == nullptr) {
    return nullptr;
  }
  g_targets.at(g_used) = {name, real};
  return reinterpret_cast<void*>(kForwarders.at(g_used++));
}

// Returns the function that failed since the last call, if any.
extern "C" [[gnu::visibility("default")]] const char* fail_own_call(int nth) {
  g_calls_left = nth;
  return std::exchange(g_failed, nullptr);
}
