#include "capture/kernels/module_catalog.hpp"

#include <utility>

namespace inlane {

void ModuleCatalog::load(Handle module, ptx::ModuleUses uses, bool system_scope) {
  unload(module);
  if (!uses.empty() || system_scope) {
    modules_[module] = std::make_shared<Module>(Module{std::move(uses), {module}, system_scope});
  }
}

void ModuleCatalog::derive(Handle part, Handle whole) {
  const auto found = modules_.find(whole);
  const std::shared_ptr<Module> module = found == modules_.end() ? nullptr : found->second;
  const auto known = modules_.find(part);
  if (known != modules_.end() && known->second == module) {
    return;
  }
  unload(part);
  if (module) {
    module->handles.push_back(part);
    modules_[part] = module;
  }
}

void ModuleCatalog::unload(Handle module) {
  const auto node = modules_.extract(module);
  if (!node || node.mapped()->handles.front() != module) {
    return;
  }
  for (Handle part : node.mapped()->handles) {
    if (const auto found = modules_.find(part); found != modules_.end() && found->second == node.mapped()) {
      modules_.erase(found);
    }
  }
}

const ptx::KernelUses* ModuleCatalog::find(Handle function, const std::string& symbol) const {
  const auto module = modules_.find(function);
  if (module == modules_.end()) {
    return nullptr;
  }
  const auto kernel = module->second->uses.find(symbol);
  return kernel == module->second->uses.end() ? nullptr : &kernel->second;
}

bool ModuleCatalog::has_system_scope(Handle function) const {
  const auto module = modules_.find(function);
  return module != modules_.end() && module->second->system_scope;
}

}  // namespace inlane
