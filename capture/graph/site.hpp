// Where in the program a call was made.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace inlane {

// A native frame starts as a module and an offset, and is given names only if a finding shows it.
struct Frame {
  std::string function{};
  std::string file{};
  std::uint32_t line = 0;
  std::string module{};
  std::uint64_t offset = 0;
  auto operator<=>(const Frame&) const = default;
};

struct Site {
  std::vector<Frame> native{};  // innermost first
  std::vector<Frame> python{};

  [[nodiscard]] bool empty() const { return native.empty() && python.empty(); }
  auto operator<=>(const Site&) const = default;
};

}  // namespace inlane
