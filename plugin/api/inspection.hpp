// Reads, and on request rewrites, a graph that the program hands over. It needs no preload.
#pragma once

#include <vector>

#include "capture/recording/recording.hpp"
#include "plugin/inlane.h"

namespace inlane {

struct Inspection {
  Recording recording;
  std::vector<InlaneReplacedNode> replaced;
};

// With no `passes`, the graph is only read and checked. Throws InputError or driver::Error.
Inspection inspect_graph(void* handle, const char* passes);

}  // namespace inlane
