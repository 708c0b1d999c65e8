// libFuzzer's entry points. Usage: fuzz --TARGET [libFuzzer's flags, files and folders]
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "tests/fuzz/json_mutator.hpp"
#include "tests/fuzz/targets.hpp"

namespace {

const inlane::fuzz::Target* g_target = nullptr;

std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

// libFuzzer finds these through dynamic weak symbols.
#pragma GCC visibility push(default)
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

// Recording a stack for each allocation would take most of the time.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
const char* __asan_default_options() { return "malloc_context_size=2:quarantine_size_mb=16"; }

// libFuzzer leaves flags with two dashes to us, and passes them on to the processes that it starts.
int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, static_cast<std::size_t>(*count))) {
    for (const auto& target : inlane::fuzz::targets()) {
      g_target = argument == "--" + std::string(target.name) ? &target : g_target;
    }
  }
  if (g_target == nullptr) {
    std::cerr << "choose a target:";
    for (const auto& target : inlane::fuzz::targets()) {
      std::cerr << " --" << target.name;
    }
    std::cerr << "\n";
    std::exit(2);
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  g_target->run(as_text(data, size));
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  if (g_target->takes_json && seed % 4 != 0) {
    if (const auto text = inlane::fuzz::mutated_json(as_text(data, size), seed);
        text && text->size() <= most) {
      std::ranges::copy(*text, data);
      return text->size();
    }
  }
  return LLVMFuzzerMutate(data, size, most);
}
}
#pragma GCC visibility pop
