// One graph's way from the program to the driver: read, run the passes, instantiate the clone, report.
#pragma once

#include <functional>

#include "plugin/cuda.hpp"

namespace inlane {

// `attempt` makes the program's own call with the given graph, and fills in `*executable` if it succeeds. If
// anything goes wrong with the clone, the last attempt is with `graph`, so errors name the program's own
// nodes.
CUresult instantiate_through_passes(CUgraphExec* executable, CUgraph graph, cuuint64_t flags,
                                    const std::function<CUresult(CUgraph)>& attempt);

}  // namespace inlane
