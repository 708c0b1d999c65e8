// How the work of two matched nodes differs.
#pragma once

#include "capture/recording/recording.hpp"

namespace inlane {

// Such as "grid 64 -> 128". What one of the two origins cannot tell is left out.
std::vector<std::string> changes_between(const Work& a, const Work& b, const std::array<Origin, 2>& origins);

}  // namespace inlane
