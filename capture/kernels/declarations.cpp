#include "capture/kernels/declarations.hpp"

#include <algorithm>

#include "capture/support/format.hpp"
#include "capture/support/json_field.hpp"
#include "capture/support/text.hpp"

namespace inlane {
namespace {

KernelDeclaration::Arguments read_arguments(const JsonField& field) {
  KernelDeclaration::Arguments arguments;
  field.for_each([&](const JsonField& item) { arguments.push_back(item.as<std::uint32_t>()); });
  return arguments;
}

KernelDeclaration read_kernel(const JsonField& field) {
  KernelDeclaration kernel{field.at("name").as<std::string>()};
  field.for_each_member([&](const std::string& key, const JsonField& value) {
    if (key == "reads") {
      kernel.reads = read_arguments(value);
    } else if (key == "writes") {
      kernel.writes = read_arguments(value);
    } else if (key == "scratch" && value.is_list()) {
      kernel.scratch_arguments = read_arguments(value);
    } else if (key == "scratch") {
      kernel.scratch = value.as<bool>();
    } else if (key != "name") {
      value.reject("is not a setting; choose from name, reads, writes and scratch");
    }
  });
  validate(kernel);
  return kernel;
}

}  // namespace

void validate(const KernelDeclaration& declaration) {
  if (declaration.pattern.empty()) {
    throw InputError("a kernel's name must not be empty");
  }
  if (const auto both = std::ranges::find_first_of(declaration.reads, declaration.writes);
      both != declaration.reads.end()) {
    throw InputError(
        fmt::format("argument {} of {} is under both reads and writes; if it is written at all, list it "
                    "under writes only",
                    *both, declaration.pattern));
  }
}

SettingsFile settings_from_json(std::string_view text) {
  const nlohmann::json json = parse_json(text, "a settings file");
  if (!json.is_object()) {
    throw InputError("not a settings file: it must hold a JSON object");
  }
  SettingsFile settings;
  JsonField(json).for_each_member([&](const std::string& key, const JsonField& value) {
    if (key == "kernels") {
      value.for_each([&](const JsonField& kernel) { settings.kernels.push_back(read_kernel(kernel)); });
    } else if (key == "suppress" || key == "repair") {
      std::vector<std::string>& patterns = key == "repair" ? settings.repair : settings.suppress;
      value.for_each([&](const JsonField& pattern) { patterns.push_back(pattern.as<std::string>()); });
    } else {
      value.reject("is not a setting; choose from kernels, repair and suppress");
    }
  });
  return settings;
}

}  // namespace inlane
