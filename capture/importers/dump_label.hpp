// What the label of a node in a cuGraphDebugDotPrint dump says, in the plain and in the verbose form.
#pragma once

#include "capture/graph/graph.hpp"

namespace inlane {

struct DumpLabel {
  Work work;
  std::vector<std::uint64_t> graphs;  // the numbers of a child graph, or of a conditional node's bodies
};

DumpLabel read_dump_label(std::string_view label);

}  // namespace inlane
