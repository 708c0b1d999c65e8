#include "plugin/system/imports.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "capture/memory/remote_memory.hpp"
#include "plugin/system/modules.hpp"
#include "plugin/system/per_thread.hpp"
#include "plugin/system/thread_guards.hpp"

namespace inlane {
namespace {

#if defined(__aarch64__)
constexpr unsigned kJumpSlot = R_AARCH64_JUMP_SLOT;
#else
constexpr unsigned kJumpSlot = R_X86_64_JUMP_SLOT;
#endif

struct Slot {
  std::string module;
  std::uintptr_t base = 0;
  void** address = nullptr;
  const Import* import = nullptr;
};

// PyTorch has thousands of slots and a server thousands of captures, so this is kept until the modules
// change.
struct Survey {
  std::tuple<const Import*, std::uint64_t, std::uint64_t> made_for;  // and the counts of loads and unloads
  AddressRanges library;
  std::vector<Slot> slots;
};

struct Redirection {
  Slot slot;
  void* from = nullptr;
  void* to = nullptr;
};

bool is_named(std::string_view path, std::string_view prefix) {
  return path.substr(path.rfind('/') + 1).starts_with(prefix);
}

// The loader adds the base to the addresses of a dynamic section only where it can write to it.
template <class T>
T* in_module(const dl_phdr_info& module, std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<T*>(address < module.dlpi_addr ? module.dlpi_addr + address : address);
}

const Elf64_Phdr* segment_of(const dl_phdr_info& module, Elf64_Word type) {
  const std::span segments(module.dlpi_phdr, module.dlpi_phnum);
  const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
  return found == segments.end() ? nullptr : &*found;
}

void add_slots(const dl_phdr_info& module, std::string_view prefix, std::span<const Import> imports,
               std::vector<Slot>& slots) {
  const Elf64_Phdr* segment = segment_of(module, PT_DYNAMIC);
  if (segment == nullptr || is_named(module.dlpi_name, prefix)) {
    return;
  }
  const std::span all(in_module<const Elf64_Dyn>(module, module.dlpi_addr + segment->p_vaddr),
                      segment->p_memsz / sizeof(Elf64_Dyn));
  const std::span entries(all.begin(), std::ranges::find(all, DT_NULL, &Elf64_Dyn::d_tag));
  const auto value = [&](Elf64_Sxword tag) {
    const auto entry = std::ranges::find(entries, tag, &Elf64_Dyn::d_tag);
    return entry == entries.end() ? 0 : entry->d_un.d_val;
  };
  const char* names = in_module<const char>(module, value(DT_STRTAB));
  if (std::ranges::none_of(entries, [&](const Elf64_Dyn& entry) {
        return entry.d_tag == DT_NEEDED && is_named(names + entry.d_un.d_val, prefix);
      })) {
    return;
  }
  const auto* symbols = in_module<const Elf64_Sym>(module, value(DT_SYMTAB));
  for (const Elf64_Rela& relocation : std::span(in_module<const Elf64_Rela>(module, value(DT_JMPREL)),
                                                value(DT_PLTRELSZ) / sizeof(Elf64_Rela))) {
    if (ELF64_R_TYPE(relocation.r_info) != kJumpSlot) {
      continue;
    }
    const std::string_view symbol = names + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
    if (const auto import = std::ranges::find(imports, symbol, &Import::symbol); import != imports.end()) {
      slots.push_back({module.dlpi_name, module.dlpi_addr,
                       in_module<void*>(module, module.dlpi_addr + relocation.r_offset), &*import});
    }
  }
}

// The loader has made the whole pages of the RELRO segment read-only.
void carry_out(const dl_phdr_info& module, Redirection redirection) {
  const auto size = static_cast<std::uintptr_t>(getpagesize());
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(redirection.slot.address) / size;
  const Elf64_Phdr* relro = segment_of(module, PT_GNU_RELRO);
  const bool is_read_only = relro != nullptr && page >= (module.dlpi_addr + relro->p_vaddr) / size &&
                            page < (module.dlpi_addr + relro->p_vaddr + relro->p_memsz) / size;
  void* start = in_module<void>(module, page * size);
  if (is_read_only && mprotect(start, size, PROT_READ | PROT_WRITE) != 0) {
    return;
  }
  std::atomic_ref(*redirection.slot.address).compare_exchange_strong(redirection.from, redirection.to);
  if (is_read_only) {
    mprotect(start, size, PROT_READ);
  }
}

Survey survey_modules(std::string_view prefix, std::span<const Import> imports) {
  Survey survey;
  for_each_module([&](const dl_phdr_info& module) {
    for (const auto& segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 && is_named(module.dlpi_name, prefix)) {
        survey.library.add(module.dlpi_addr + segment.p_vaddr, segment.p_memsz);
      }
    }
  });
  if (!survey.library.empty()) {
    for_each_module([&](const dl_phdr_info& module) { add_slots(module, prefix, imports, survey.slots); });
  }
  return survey;
}

std::vector<Redirection> find_redirections(std::string_view prefix, std::span<const Import> imports) {
  const auto no_fork = hold_off_forks();
  auto& survey = per_thread<Survey>();
  std::vector<Redirection> found;
  // The loader's lock keeps the surveyed modules loaded while their slots are read.
  for_each_module<Modules::kFirst>([&](const dl_phdr_info& first) {
    if (const decltype(survey.made_for) now(imports.data(), first.dlpi_adds, first.dlpi_subs);
        survey.made_for != now) {
      survey = survey_modules(prefix, imports);
      survey.made_for = now;
    }
    for (const Slot& slot : survey.slots) {
      void* from = std::atomic_ref(*slot.address).load();
      if (survey.library.contains(reinterpret_cast<std::uintptr_t>(from))) {
        if (void* to = slot.import->wrapper_of(from)) {
          found.push_back({slot, from, to});
        }
      }
    }
  });
  return found;
}

}  // namespace

void redirect_imports(std::string_view prefix, std::span<const Import> imports) {
  for (const Redirection& redirection : find_redirections(prefix, imports)) {
    // A module is listed while another thread is still relocating it. This waits for that to end.
    void* handle = dlopen(redirection.slot.module.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) {
      dlerror();
      continue;
    }
    const std::unique_ptr<void, int (*)(void*)> keeps_it_loaded(handle, dlclose);
    const auto no_fork = hold_off_forks();
    // The loader's lock also keeps two threads from changing a page's protection at once.
    for_each_module([&](const dl_phdr_info& module) {
      if (module.dlpi_addr == redirection.slot.base && module.dlpi_name == redirection.slot.module) {
        carry_out(module, redirection);
      }
    });
  }
}

}  // namespace inlane
