// Where the program is calling from.
#pragma once

#include <map>

#include "capture/graph/site.hpp"

namespace inlane {

// The calling thread's stack, without inlane's and CUDA's own frames. Native frames have no names yet.
Site call_site();

// Use it for calls that a server makes without end. The site is empty if this thread has spent too much of
// its time on sites.
Site affordable_call_site();

// The address at which each module is loaded, by its path as in a native frame.
using LoadedModules = std::map<std::string, std::uintptr_t>;
LoadedModules loaded_modules();

}  // namespace inlane
