// Reports an executable that points to a buffer which has been freed.
#pragma once

#include "plugin/state/process.hpp"

namespace inlane {

// Call it before the launch, which may well crash.
void check_for_stale_pointers(Process& state, CUgraphExec executable);

}  // namespace inlane
