// One fuzz target for each reader.
#pragma once

#include <span>
#include <string_view>

namespace inlane::fuzz {

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  bool takes_json = false;
};

std::span<const Target> targets();

}  // namespace inlane::fuzz
