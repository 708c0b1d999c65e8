// The INLANE_* variables. docs/reference.md describes them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "passes/registry.hpp"
#include "plugin/log.hpp"

namespace inlane {

struct Settings {
  std::filesystem::path out;  // empty: write nothing
  std::vector<Pass> passes;
  std::vector<std::string> skip;
  LogLevel log_level = LogLevel::kInfo;
  std::vector<std::string> complaints;  // about values that could not be used

  [[nodiscard]] bool skips(const std::string& label, std::uint32_t number) const;
};

Settings settings_from_environment();

// INLANE_DISABLE, as it was at the first call.
bool disabled() noexcept;

// As set by torchrun, MPI or Slurm.
std::optional<std::uint32_t> rank_from_environment();

}  // namespace inlane
