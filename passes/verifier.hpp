// Decides whether a rewrite may reach the driver. It trusts nothing that a pass computed.
#pragma once

#include <stdexcept>

#include "capture/graph.hpp"

namespace inlane {

class VerifierError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws VerifierError unless `after` is the program's graph `before` with only its creation order changed,
// within these limits:
//  - Each node lists its parents in the same order, and none of several sinks is created again. An
//    update pairs nodes from the sinks by the order of parents, and the driver's order of sinks is hidden and
//    changes when one is replaced. So the program can update the executable straight from its own graphs.
//  - Nodes that may wait on another GPU keep their order.
//  - No fixed node is created again.
//  - The lane model predicts fewer lanes.
void verify(const Graph& before, const Graph& after);

}  // namespace inlane
