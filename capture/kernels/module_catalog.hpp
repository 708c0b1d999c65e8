// What the PTX of each loaded module shows. Kernels of two modules may share a name, so it goes by handles.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/kernels/ptx_uses.hpp"

namespace inlane {

// A handle is a module, a library, or a function or kernel of one. The driver gives handles out again, even
// with no unload, as when a context ends. So the latest word on a handle replaces all earlier ones.
class ModuleCatalog {
 public:
  using Handle = const void*;

  void load(Handle module, ptx::ModuleUses uses, bool system_scope = false);
  // `part` came from `whole`, as a function does from its module, and ends with it.
  void derive(Handle part, Handle whole);
  void unload(Handle module);

  [[nodiscard]] bool knows(Handle part) const { return modules_.contains(part); }
  // Returns null if nothing is known. The result lasts until the next change.
  [[nodiscard]] const ptx::KernelUses* find(Handle function, const std::string& symbol) const;
  [[nodiscard]] bool has_system_scope(Handle function) const;

 private:
  struct Module {
    ptx::ModuleUses uses;
    std::vector<Handle> handles;  // its own comes first
    bool system_scope = false;
  };

  std::unordered_map<Handle, std::shared_ptr<Module>> modules_;
};

}  // namespace inlane
