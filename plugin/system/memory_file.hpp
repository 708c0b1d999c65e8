// A file with no name, for catching what something else writes to a descriptor.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string>

namespace inlane {

// If it cannot be created, writes fail and the text is empty.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("inlane", MFD_CLOEXEC)) {}
  ~MemoryFile() { close(descriptor_); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }

  [[nodiscard]] std::string text() const {
    const auto size = [](ssize_t result) { return static_cast<std::size_t>(std::max<ssize_t>(result, 0)); };
    std::string text(size(lseek(descriptor_, 0, SEEK_END)), '\0');
    text.resize(size(pread(descriptor_, text.data(), text.size(), 0)));
    return text;
  }

 private:
  int descriptor_;
};

}  // namespace inlane
