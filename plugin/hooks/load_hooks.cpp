#include "plugin/hooks/load_hooks.hpp"

#include <filesystem>
#include <string>

#include "capture/kernels/ptx_image.hpp"
#include "capture/recording/recording_file.hpp"
#include "plugin/state/process.hpp"
#include "plugin/system/thread_guards.hpp"

namespace inlane {
namespace {

// Returns nothing for a pipe, which has no more to give and may block, or for a file of a whole library's
// size.
std::string contents_of_image(const char* path) {
  constexpr std::uintmax_t kLargestImage = 1U << 26U;
  const NoCancellation no_cancellation;
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  return error || size > kLargestImage ? std::string() : read_file(path);
}

}  // namespace

void note_image(const void* module, const void* image) noexcept {
  guarded([&] {
    // The runtime loads its libraries early, and they are no reason to read the settings yet.
    if (const std::string_view bytes = ptx::image_at(image);
        existing_process() != nullptr || !bytes.empty()) {
      process().memory.load_code(module, bytes);
    }
  });
}

void note_image_file(const void* module, const char* path) noexcept {
  guarded([&] { process().memory.load_code(module, contents_of_image(path)); });
}

void note_part_of_code(const void* part, const void* whole) noexcept {
  if (Process* state = existing_process(); state != nullptr) {
    guarded([&] { state->memory.add_part_of_code(part, whole); });
  }
}

}  // namespace inlane
