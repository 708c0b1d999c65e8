// The kernel that memset-kernel puts in the place of a memset node.
#pragma once

#include "capture/graph/graph.hpp"
#include "plugin/driver/cuda.hpp"

namespace inlane {

// What stays the same about a fill through every update.
struct Fill {
  CUcontext context = nullptr;  // null until it is worked out from the memory, if the memset was not captured
  std::size_t rows = 1;
  // The next three are only set if there are several rows.
  std::size_t pitch = 0;
  std::size_t element_size = 0;
  std::size_t bytes = 0;

  Fill(const Work& memset, CUcontext capture_context);

  // Whether the driver would let the memset node take these parameters, given that they are valid.
  [[nodiscard]] bool accepts(const CUDA_MEMSET_NODE_PARAMS& params) const;
};

// Adds a node with no edges, and settles the fill's context.
CUgraphNode add_fill(CUgraph graph, Fill& fill, const CUDA_MEMSET_NODE_PARAMS& params);

// Gives an executable's fill new parameters. Returns false if a kernel could not write that memory.
bool set_fill(CUgraphExec executable, CUgraphNode node, const Fill& fill,
              const CUDA_MEMSET_NODE_PARAMS& params);

}  // namespace inlane
