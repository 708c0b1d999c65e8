#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "capture/graph.hpp"

namespace inlane {

struct Pass {
  std::string_view name;
  bool on_by_default = false;
  // Returns nothing if it would change nothing.
  std::optional<Graph> (*rewrite)(const Graph&) = nullptr;
};

// Every pass, in the order in which they run.
std::span<const Pass> registry();

}  // namespace inlane
