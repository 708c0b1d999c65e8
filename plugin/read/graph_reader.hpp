// Reads a CUgraph into a Graph.
#pragma once

#include <optional>
#include <vector>

#include "capture/memory/remote_memory.hpp"
#include "plugin/rewrite/shape.hpp"
#include "plugin/state/captures.hpp"
#include "plugin/state/watches.hpp"

namespace inlane {

struct ReadOptions {
  const FinishedCapture* capture = nullptr;
  AddressRanges shared{};
  bool all_attributes = false;            // also those that only a recording or a check shows
  bool accesses = false;                  // with strays and call sites
  std::vector<Watch>* watches = nullptr;  // to be filled in; needs `accesses`
  bool bare = false;  // only what link-lanes needs: no forks and joins, and of a kernel just its kind
};

// Returns the capture's strays as they stand now, since a buffer may have been freed after the call.
std::vector<Stray> strays_of(const FinishedCapture& capture);

Graph read_graph(CUgraph graph, const ReadOptions& options);

}  // namespace inlane
