#include "capture/importers/input.hpp"

#include "capture/importers/dot_syntax.hpp"
#include "capture/support/error.hpp"

namespace inlane {

Input read_input(std::string_view text, const Progress& progress) {
  constexpr std::size_t kLargestUnlessTrace = 1U << 30U;
  const auto holds = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  const bool is_dot = looks_like_dot(text);
  if (!is_dot && holds(R"("traceEvents")") && !holds(R"("inlane-recording")")) {
    return read_trace(text, progress);
  }
  if (text.size() > kLargestUnlessTrace) {
    throw InputError("it is larger than 1 GiB, which only a trace may be");
  }
  return is_dot ? read_dump(text) : Input{{recording_from_json(text)}};
}

}  // namespace inlane
