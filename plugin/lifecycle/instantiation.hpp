// One graph's way from the program to the driver: edit it or a clone, instantiate that, and keep the plan.
#pragma once

#include <functional>

#include "plugin/driver/cuda.hpp"

namespace inlane {

// Makes the program's own call with the given graph and further flags, and fills in the executable if it
// succeeds.
using Instantiate = std::function<CUresult(CUgraph, cuuint64_t)>;

// If anything goes wrong with the rewrite, the last attempt is with the untouched graph. So errors are the
// ones that the program would get without inlane.
CUresult instantiate_through_passes(CUgraphExec* executable, CUgraph graph, cuuint64_t flags,
                                    const Instantiate& attempt);

}  // namespace inlane
