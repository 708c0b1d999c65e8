// What a pass is. passes/pipeline/registry.cpp lists them all.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "capture/graph/graph.hpp"

namespace inlane {

// What the verifier lets a pass do.
enum class Licence : std::uint8_t {
  kLink,      // add and drop implied edges, so that fewer lanes are needed
  kReorder,   // change the creation order, to the same end
  kAddOrder,  // add edges and strays
  kFill,      // replace memsets by kernels
};

// How much a running program's graph has to tell. Each level includes those before it, and costs more to
// read.
enum class Reads : std::uint8_t {
  kShape,     // edges, and kinds of node
  kWork,      // kernels' names and launch shapes, and the capture's forks and joins
  kAccesses,  // the buffers that each node uses
};

using Seed = std::optional<std::uint64_t>;
// It returns nothing if it would change nothing.
using Rewrite = std::optional<Graph> (*)(const Graph&, Seed);

struct Pass {
  std::string_view name;
  std::string_view description{};  // for `inlane run --help`
  bool on_by_default = false;
  Rewrite rewrite = nullptr;  // null if the pass only sets how inlane behaves elsewhere
  // Takes the place of `rewrite` where the program keeps the result, as with inlane.optimize().
  Rewrite rewrite_for_good = nullptr;
  Licence licence = Licence::kAddOrder;
  Reads reads = Reads::kAccesses;
  bool only_for_strays = false;     // a graph without strays is not even read for it
  std::string_view switches_off{};  // another pass
  bool takes_seed = false;
  Seed seed{};  // from "name=seed" in the pipeline
};

// Thrown by a pass that was asked for and must not run on this graph.
class Declined : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The passes that other code looks out for.
inline constexpr std::string_view kScratchStream = "scratch-stream";
inline constexpr std::string_view kEagerScratch = "eager-scratch";
inline constexpr std::string_view kMemsetKernel = "memset-kernel";
inline constexpr std::string_view kLinkLanes = "link-lanes";

}  // namespace inlane
