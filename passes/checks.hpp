// The findings that follow from a graph alone, once the passes have had their turn.
#pragma once

#include <vector>

#include "capture/recording.hpp"

namespace inlane {

std::vector<Finding> check_strays(const Recording& recording);
std::vector<Finding> check_races(const Recording& recording);
std::vector<Finding> check_programmatic_edges(const Recording& recording);
std::vector<Finding> check_host_buffers(const Recording& recording);
std::vector<Finding> check_lanes(const Recording& recording);

// Replaces the findings of all the above. Those that only a running program shows are kept.
void run_checks(Recording& recording);

}  // namespace inlane
