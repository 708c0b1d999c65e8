#pragma once

#include <span>

#include "passes/pass.hpp"

namespace inlane {

// Every pass, in the order in which they run.
std::span<const Pass> registry();

}  // namespace inlane
