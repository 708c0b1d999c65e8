// Where the program is calling from.
#pragma once

#include "capture/site.hpp"

namespace inlane {

// The calling thread's stack, without inlane's and CUDA's own frames. Native frames have no names yet.
Site call_site();

// For calls that a server makes without end. Empty if this thread has spent too much of its time on sites.
Site affordable_call_site();

// Where the module of a native frame is loaded, or 0.
std::uintptr_t base_of(const std::string& module);

}  // namespace inlane
