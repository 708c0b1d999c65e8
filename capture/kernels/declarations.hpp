// What the user says about kernels, and the settings file that can hold it. docs/scratch.md describes both.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace inlane {

struct KernelDeclaration {
  using Arguments = std::vector<std::uint32_t>;  // counted from 0

  std::string pattern{};  // shell-style, for the symbol or the name with or without template arguments
  Arguments reads{};
  Arguments writes{};
  Arguments scratch_arguments{};
  bool scratch = false;  // all that the kernel may write is scratch
  bool operator==(const KernelDeclaration&) const = default;
};

// Throws InputError if the declaration has no name or contradicts itself.
void validate(const KernelDeclaration& declaration);

struct SettingsFile {
  std::vector<KernelDeclaration> kernels;
  std::vector<std::string> suppress;
  std::vector<std::string> repair;
};

// Throws InputError, naming the cause and its place in the file.
SettingsFile settings_from_json(std::string_view text);

}  // namespace inlane
