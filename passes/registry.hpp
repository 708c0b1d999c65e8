#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>

#include "capture/graph.hpp"

namespace inlane {

// What the verifier lets a pass do.
enum class Licence : std::uint8_t { kLink, kReorder, kAddOrder, kFill };

using Seed = std::optional<std::uint64_t>;

struct Pass {
  std::string_view name;
  bool on_by_default = false;
  // Returns nothing if it would change nothing. Null for a pass that is no rewrite of its own.
  std::optional<Graph> (*rewrite)(const Graph&, Seed) = nullptr;
  Licence licence = Licence::kLink;
  bool takes_seed = false;
  // Takes the place of `rewrite` where the program keeps the result, as with inlane.optimize().
  std::optional<Graph> (*rewrite_for_good)(const Graph&, Seed) = nullptr;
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
inline constexpr std::string_view kKeepEdges = "keep-edges";
inline constexpr std::string_view kLinkLanes = "link-lanes";

// Every pass, in the order in which they run.
std::span<const Pass> registry();

}  // namespace inlane
