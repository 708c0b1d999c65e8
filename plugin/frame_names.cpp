#include "plugin/frame_names.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <ranges>

#include "capture/kernel_name.hpp"
#include "capture/text.hpp"
#include "plugin/child_process.hpp"
#include "plugin/loader.hpp"
#include "plugin/sites.hpp"

namespace inlane {
namespace {

constexpr std::size_t kKeptFrames = 12;

// For each offset, addr2line prints it, and then a function and a `file:line` for each level of inlining.
std::vector<std::vector<Frame>> ask_addr2line(const std::string& module,
                                              const std::vector<std::uint64_t>& offsets) {
  constexpr std::uintmax_t kLargestFile = 1U << 28U;  // it would take many seconds over PyTorch's libraries
  std::vector<std::vector<Frame>> found;
  if (std::error_code error; std::filesystem::file_size(module, error) > kLargestFile) {
    return found;
  }
  // ThreadSanitizer takes every clone for a fork, and crashes if the child shares the program's memory.
  if (loader::global_symbol("__tsan_init") != nullptr) {
    return found;
  }
  std::vector<std::string> command = {"addr2line", "--addresses", "--functions", "--inlines",
                                      "--exe=" + module};
  std::ranges::transform(offsets, std::back_inserter(command), hex);
  const std::string output = output_of(std::move(command));
  const std::vector<std::string_view> lines = lines_of(output);
  for (std::size_t i = 0; i + 1 < lines.size(); ++i) {
    if (lines[i].starts_with("0x")) {
      found.emplace_back();
    } else if (!found.empty()) {
      Frame& frame = found.back().emplace_back();
      frame.function = lines[i] == "??" ? "" : display_name(std::string(lines[i]));
      const std::string_view place = lines[++i];
      if (const std::size_t colon = place.rfind(':'); colon != std::string_view::npos) {
        std::from_chars(place.begin() + colon + 1, place.end(), frame.line);
        frame.file = frame.line == 0 ? "" : place.substr(0, colon);
      }
    }
  }
  return found;
}

std::string exported_name(const std::string& module, std::uint64_t offset) {
  Dl_info info{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  dladdr(reinterpret_cast<const void*>(base_of(module) + offset), &info);
  return info.dli_sname == nullptr ? "" : display_name(info.dli_sname);
}

void drop_runtime_frames(std::vector<Frame>& frames) {
  static constexpr std::array kRuntime = {"cuda[A-Z]*", "__cuda*", "libcudart_*", "__device_stub_*",
                                          "__wrapper__device_stub_*"};
  const auto last = std::ranges::find_if(std::views::reverse(frames), [](const Frame& frame) {
    return std::ranges::any_of(kRuntime,
                               [&](const char* pattern) { return matches(pattern, frame.function); });
  });
  // The caller of a stub is the kernel's own host function, which stands at the kernel's definition.
  const bool after_stub = last != frames.rend() && last != frames.rbegin() &&
                          last->function.find("device_stub") != std::string::npos;
  frames.erase(frames.begin(), last.base() + (after_stub ? 1 : 0));
  frames.resize(std::min(frames.size(), kKeptFrames));
}

}  // namespace

void FrameNames::look_up(const std::string& module, const std::vector<std::uint64_t>& offsets) {
  std::vector<std::vector<Frame>> found = ask_addr2line(module, offsets);
  found.resize(offsets.size());
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    if (found[i].empty()) {
      found[i].push_back({exported_name(module, offsets[i])});
    }
    for (Frame& frame : found[i]) {
      frame.module = module;
      frame.offset = offsets[i];
    }
    known_[{module, offsets[i]}] = std::move(found[i]);
  }
}

void FrameNames::name(Finding& finding) {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, std::vector<std::uint64_t>> missing;
  for (const Place& place : finding.places) {
    for (const Frame& frame : place.site.native) {
      if (known_.try_emplace({frame.module, frame.offset}).second) {
        missing[frame.module].push_back(frame.offset);
      }
    }
  }
  for (const auto& [module, offsets] : missing) {
    look_up(module, offsets);
  }
  for (Place& place : finding.places) {
    for (const Frame& frame : std::exchange(place.site.native, {})) {
      std::ranges::copy(known_.at({frame.module, frame.offset}), std::back_inserter(place.site.native));
    }
    drop_runtime_frames(place.site.native);
  }
}

}  // namespace inlane
