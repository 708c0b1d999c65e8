#include "plugin/system/native_stacks.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unwind.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <span>

#include "capture/support/text.hpp"
#include "plugin/system/modules.hpp"
#include "plugin/system/thread_guards.hpp"

namespace inlane {
namespace {

constexpr std::size_t kMostNativeFrames = 32;

using StackWords = std::span<const std::uintptr_t>;

std::uint64_t count_unloads() {
  std::uint64_t count = 0;
  for_each_module<Modules::kFirst>([&](const dl_phdr_info& module) { count = module.dlpi_subs; });
  return count;
}

const char* path_of(const dl_phdr_info& module) {
  static const auto* const kProgram = [] {  // never deleted, since exit handlers make calls too
    std::error_code ignored;
    return new std::string(std::filesystem::read_symlink("/proc/self/exe", ignored));
  }();
  return module.dlpi_name[0] == '\0' ? kProgram->c_str() : module.dlpi_name;
}

// Returns how many bytes of this thread's stack lie from the address on, which is none if it is elsewhere.
std::size_t stack_above(std::uintptr_t address) {
  constinit thread_local void* start = nullptr;
  constinit thread_local std::size_t size = 0;
  if (pthread_attr_t attributes; size == 0 && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &start, &size);
    pthread_attr_destroy(&attributes);
  }
  return size - std::min(size, address - reinterpret_cast<std::uintptr_t>(start));
}

// It reads other functions' frames, and on aarch64 a saved address has a signature in its top bits.
__attribute__((no_sanitize("address", "thread"))) bool holds(StackWords stack, NativeStacks::Slot slot) {
  constexpr std::uintptr_t kAddressBits = (std::uintptr_t{1} << 48U) - 1;
  return slot.distance < stack.size() && (*(stack.data() + slot.distance) & kAddressBits) == slot.address;
}

const Stack* recognise(const NativeStacks::Branch& branch, StackWords stack) {
  for (const NativeStacks::Branch& caller : branch.callers) {
    if (holds(stack, caller.slot)) {
      if (const Stack* found = caller.callers.empty() ? &caller.stack : recognise(caller, stack)) {
        return found;
      }
    }
  }
  return nullptr;
}

struct Return {
  std::uintptr_t address = 0;
  std::uintptr_t frame_end = 0;  // of the function that returns there
};

// Those of the functions whose frames end above `base`.
std::vector<Return> unwind(const void* base) {
  struct Walk {
    std::uintptr_t base = 0;
    std::vector<Return> returns{};
  } walk{reinterpret_cast<std::uintptr_t>(base)};
  walk.returns.reserve(kMostNativeFrames);
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        auto& [lowest, returns] = *static_cast<Walk*>(data);
        if (const Return one{_Unwind_GetIP(context), _Unwind_GetCFA(context)};
            one.frame_end > lowest || !returns.empty()) {
          returns.push_back(one);
        }
        return returns.size() < kMostNativeFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &walk);
  return std::move(walk.returns);
}

// x86-64 keeps a return address in a frame's last word, and aarch64 anywhere in it. Nothing is returned if
// one of them cannot be told from a copy, or is not there, as after a signal.
std::vector<NativeStacks::Slot> slots_of(std::span<const Return> returns, StackWords stack) {
  std::vector<NativeStacks::Slot> slots;
  std::size_t start = 0;
  for (const auto& [address, frame_end] : returns) {
    const std::size_t end = (frame_end - reinterpret_cast<std::uintptr_t>(stack.data())) / sizeof address;
#if defined(__x86_64__)
    start = end - 1;
#endif
    const std::size_t before = slots.size();
    for (; start < end && end <= stack.size(); ++start) {
      if (holds(stack, {start, address})) {
        slots.push_back({start, address});
      }
    }
    if (slots.size() != before + 1) {
      return {};
    }
  }
  return slots;
}

std::vector<Frame> frames_of(std::span<const Return> returns) {
  std::vector<Frame> frames(returns.size());
  for_each_module([&](const dl_phdr_info& module) {
    for (const auto& segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) {
        continue;
      }
      for (std::size_t i = 0; i < returns.size(); ++i) {
        // The offset is within the call, not after it.
        if (const std::uintptr_t offset = returns[i].address - 1 - module.dlpi_addr;
            offset - segment.p_vaddr < segment.p_memsz) {
          frames[i] = {.module = path_of(module), .offset = offset};
        }
      }
    }
  });
  return frames;
}

// The interpreter's frames say less than the Python stack does.
bool ends_stack(const Frame& frame) {
  const std::string file = base_name(frame.module);
  return file.starts_with("python") || file.starts_with("libpython") || file.starts_with("libffi") ||
         file.starts_with("_ctypes.") || file.starts_with("libc.so");
}

void drop_own_frames(std::vector<Frame>& frames) {
  const std::string own = frames.empty() ? "" : frames.front().module;
  std::erase_if(frames, [&](const Frame& frame) {
    const std::string file = base_name(frame.module);
    return frame.module == own || file.empty() || file.starts_with("libcuda.so") ||
           file.starts_with("libcudart");
  });
}

}  // namespace

[[gnu::noinline]] Stack NativeStacks::read() {
  constexpr std::size_t kMostStacks = 1U << 14U;
  const auto* base = static_cast<const std::uintptr_t*>(__builtin_frame_address(0));
  const StackWords words(base, stack_above(reinterpret_cast<std::uintptr_t>(base)) / sizeof *base);
  const auto no_fork = hold_off_forks();
  const std::uint64_t unloads = count_unloads();
  std::optional<Stack> seen = known_.with([&](Known& known) {
    if (known.unloads != unloads || known.unwound > kMostStacks) {
      known = {.unloads = unloads};
    }
    const Stack* found = recognise(known.root, words);
    return found == nullptr ? std::nullopt : std::optional(*found);
  });
  if (seen) {
    return *std::move(seen);
  }
  std::vector<Return> returns = unwind(base);
  std::vector<Frame> frames = frames_of(returns);
  frames.erase(std::ranges::find_if(frames, ends_stack), frames.end());
  returns.resize(std::min(returns.size(), frames.size() + 1));
  drop_own_frames(frames);
  const std::vector<Slot> slots = slots_of(returns, words);
  return known_.with([&](Known& known) {
    ++known.unwound;
    Branch* branch = &known.root;
    for (const Slot slot : slots) {
      const auto caller = std::ranges::find(branch->callers, slot, &Branch::slot);
      branch = caller == branch->callers.end() ? &branch->callers.emplace_back(Branch{slot}) : &*caller;
    }
    return branch->stack = *known.distinct.emplace(std::move(frames)).first;
  });
}

bool is_on_own_stack(std::uintptr_t address) { return stack_above(address) > 0; }

LoadedModules loaded_modules() {
  const auto no_fork = hold_off_forks();
  LoadedModules modules;
  for_each_module([&](const dl_phdr_info& module) { modules.emplace(path_of(module), module.dlpi_addr); });
  return modules;
}

std::string exported_symbol_at(const Frame& frame) {
  std::uintptr_t address = 0;
  {
    const auto no_fork = hold_off_forks();
    for_each_module([&](const dl_phdr_info& module) {
      address = frame.module == path_of(module) ? module.dlpi_addr + frame.offset : address;
    });
  }
  Dl_info info{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const bool is_found = address != 0 && dladdr(reinterpret_cast<const void*>(address), &info) != 0;
  return is_found && info.dli_sname != nullptr ? info.dli_sname : "";
}

}  // namespace inlane
