#include "passes/registry.hpp"

#include <array>

#include "passes/join_adjacent.hpp"

namespace inlane {

std::span<const Pass> registry() {
  static constexpr std::array kPasses = {
      Pass{"join-adjacent", true, join_adjacent},
  };
  return kPasses;
}

}  // namespace inlane
