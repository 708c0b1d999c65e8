// All that the commands do with a graph once it has been read.
#pragma once

#include <span>
#include <string_view>

#include "capture/recording/recording.hpp"
#include "passes/pipeline/registry.hpp"

namespace inlane::fuzz {

// Aborts unless it holds, which makes the fuzzer keep the input.
void require(bool holds, std::string_view expectation, std::string_view detail = "");

// As `show`, `check` and the report do.
void describe(const Recording& recording);

// As `optimize` and then `diff` do. No pass may fail, and the result must read back as it was written.
void optimize(Recording recording, std::span<const Pass> passes);

}  // namespace inlane::fuzz
