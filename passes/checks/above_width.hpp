#pragma once

#include <string>

#include "capture/recording/recording.hpp"

namespace inlane {

// Says why the graph that the driver got needs more lanes than its width, as a clause to follow "because".
// The result is empty if it does not.
std::string why_above_width(const Recording& recording);

}  // namespace inlane
