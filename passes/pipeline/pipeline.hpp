// Chooses passes from a string and runs them, each followed by the verifier.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "capture/recording/recording.hpp"
#include "passes/pipeline/registry.hpp"
#include "passes/pipeline/verifier.hpp"

namespace inlane {

// `list` is comma-separated: names to run instead of the default, `+name` and `-name` to adjust it, or
// `none`. An empty list is the default. A pass that takes a seed gets it as `name=seed`. Throws InputError.
std::vector<Pass> parse_pipeline(std::string_view list);

// Runs `passes` on `recording.before` and fills in the passes, outcome, reason and `after`. A pass that
// throws or fails verification makes the graph pass through. If the graph cannot be cloned, or the caller
// says `why_no_clone`, only link-lanes runs, and the reason tells what held the others back. Returns the
// lanes of `before` and `after` if the verifier has just predicted them.
std::optional<LaneCounts> run_pipeline(std::span<const Pass> passes, Recording& recording,
                                       const std::optional<std::string>& why_no_clone = std::nullopt);

void pass_through(Recording& recording, std::string reason);

}  // namespace inlane
