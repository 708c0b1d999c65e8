#include "plugin/system/call_stack.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <filesystem>
#include <span>
#include <string_view>

#include "capture/support/text.hpp"
#include "plugin/system/loader.hpp"
#include "plugin/system/memory_file.hpp"

namespace inlane {
namespace {

constexpr std::size_t kMostNativeFrames = 32;
constexpr std::size_t kMostPythonFrames = 12;

template <class Visit>
void for_each_module(Visit visit) {
  // Nothing may be thrown through the loader, which holds its lock.
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* data) noexcept {
        try {
          (*static_cast<Visit*>(data))(*module);
          return 0;
        } catch (const std::exception&) {
          return 1;
        }
      },
      &visit);
}

const char* path_of(const dl_phdr_info& module) {
  static const auto* const kProgram = [] {  // never deleted, since exit handlers make calls too
    std::error_code ignored;
    return new std::string(std::filesystem::read_symlink("/proc/self/exe", ignored));
  }();
  return module.dlpi_name[0] == '\0' ? kProgram->c_str() : module.dlpi_name;
}

std::vector<std::uintptr_t> return_addresses() {
  using Addresses = std::vector<std::uintptr_t>;
  Addresses addresses;
  addresses.reserve(kMostNativeFrames);
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        auto& found = *static_cast<Addresses*>(data);
        found.push_back(_Unwind_GetIP(context) - 1);  // within the call, not after it
        return found.size() < kMostNativeFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &addresses);
  return addresses;
}

std::vector<Frame> native_frames() {
  const std::vector<std::uintptr_t> addresses = return_addresses();
  std::vector<Frame> frames(addresses.size());
  for_each_module([&](const dl_phdr_info& module) {
    for (const auto& segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) {
        continue;
      }
      for (std::size_t i = 0; i < addresses.size(); ++i) {
        if (const std::uintptr_t offset = addresses[i] - module.dlpi_addr;
            offset - segment.p_vaddr < segment.p_memsz) {
          frames[i] = {.module = path_of(module), .offset = offset};
        }
      }
    }
  });
  const std::string own = frames.empty() ? "" : frames.front().module;
  std::erase_if(frames, [&](const Frame& frame) {
    const std::string file = base_name(frame.module);
    return frame.module == own || file.empty() || file.starts_with("libcuda.so") ||
           file.starts_with("libcudart");
  });
  // The interpreter's frames say less than the Python stack does.
  frames.erase(std::ranges::find_if(frames,
                                    [](const Frame& frame) {
                                      const std::string file = base_name(frame.module);
                                      return file.starts_with("python") || file.starts_with("libpython") ||
                                             file.starts_with("libffi") || file.starts_with("_ctypes.") ||
                                             file.starts_with("libc.so");
                                    }),
               frames.end());
  return frames;
}

// Each line reads `  File "PATH", line NUMBER in FUNCTION`.
std::vector<Frame> parse_traceback(std::string_view text) {
  constexpr std::string_view kFile = "  File \"";
  constexpr std::string_view kLine = "\", line ";
  constexpr std::string_view kIn = " in ";
  std::vector<Frame> frames;
  for (const std::string_view line : lines_of(text)) {
    const std::size_t number = line.rfind(kLine);
    const std::size_t function = line.find(kIn, number);
    if (!line.starts_with(kFile) || function == std::string_view::npos ||
        frames.size() == kMostPythonFrames) {
      continue;
    }
    Frame frame{std::string(line.substr(function + kIn.size())),
                std::string(line.substr(kFile.size(), number - kFile.size()))};
    std::from_chars(line.begin() + number + kLine.size(), line.end(), frame.line);
    if (!frame.file.ends_with("torch/nn/modules/module.py")) {  // two wrappers around every forward()
      frames.push_back(std::move(frame));
    }
  }
  return frames;
}

// Taking the GIL here could deadlock. The function behind faulthandler reads a thread's frames without it.
std::vector<Frame> python_frames() {
  static const auto kThreadState =
      reinterpret_cast<void* (*)()>(loader::global_symbol("PyGILState_GetThisThreadState"));
  static const auto kIsRunning = reinterpret_cast<int (*)()>(loader::global_symbol("Py_IsInitialized"));
  static const auto kDump =
      reinterpret_cast<void (*)(int, void*)>(loader::global_symbol("_Py_DumpTraceback"));
  void* thread =
      kThreadState != nullptr && kIsRunning != nullptr && kIsRunning() != 0 ? kThreadState() : nullptr;
  if (thread == nullptr || kDump == nullptr) {
    return {};
  }
  const MemoryFile file;
  kDump(file.descriptor(), thread);
  return parse_traceback(file.text());
}

}  // namespace

Site call_site() { return {native_frames(), python_frames()}; }

Site affordable_call_site() {
  using Clock = std::chrono::steady_clock;
  constexpr int kTimePerCost = 50;
  constexpr std::chrono::seconds kBurst{10};
  thread_local Clock::time_point paid_until;
  const Clock::time_point start = Clock::now();
  if (paid_until > start + kBurst) {
    return {};
  }
  Site site = call_site();
  paid_until = std::max(paid_until, start) + kTimePerCost * (Clock::now() - start);
  return site;
}

LoadedModules loaded_modules() {
  LoadedModules modules;
  for_each_module([&](const dl_phdr_info& module) { modules.emplace(path_of(module), module.dlpi_addr); });
  return modules;
}

}  // namespace inlane
