// Estimates how long a graph takes to replay, were each of its nodes a kernel of 2 us. Real durations are not
// known, and such short kernels are where the driver's own delays count most. It only serves to compare
// layouts of one graph. docs/lanes.md has the delays.
#pragma once

#include <chrono>

#include "passes/driver_view.hpp"

namespace inlane {

// Each child of a node starts this much later than the one before it.
inline constexpr std::chrono::nanoseconds kSiblingDelay{150};
// What each helper adds that lets a kernel start more than two.
inline constexpr std::chrono::nanoseconds kLadderStep{200};

std::chrono::nanoseconds predict_replay(const DriverView& view);

}  // namespace inlane
