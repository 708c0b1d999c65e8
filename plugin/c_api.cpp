#include "plugin/inlane.h"
#include "plugin/process.hpp"

namespace inlane {
namespace {

constexpr InlaneApi kApi = {
    INLANE_API_VERSION,
    INLANE_RELEASE,
    [] {
      Process* state = existing_process();
      return state == nullptr ? InlaneTotals{} : state->summary.totals();
    },
    [](const char* label) { guarded([&] { thread_label() = label == nullptr ? "" : label; }); },
    [] { return thread_label().c_str(); },
};

}  // namespace
}  // namespace inlane

const InlaneApi* inlane_api(uint32_t version) {
  return version <= INLANE_API_VERSION ? &inlane::kApi : nullptr;
}
