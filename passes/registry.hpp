#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>

#include "capture/graph.hpp"

namespace inlane {

// What the verifier lets a pass do.
enum class Licence : std::uint8_t { kReorder, kAddOrder };

using Seed = std::optional<std::uint64_t>;

struct Pass {
  std::string_view name;
  bool on_by_default = false;
  // Returns nothing if it would change nothing. Null for a pass that works on launches, not on graphs.
  std::optional<Graph> (*rewrite)(const Graph&, Seed) = nullptr;
  Licence licence = Licence::kReorder;
  bool takes_seed = false;
  Seed seed{};  // from "name=seed" in the pipeline
};

// Thrown by a pass that was asked for and must not run on this graph.
class Declined : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The passes that the hooks look out for.
inline constexpr std::string_view kScratchStream = "scratch-stream";
inline constexpr std::string_view kEagerScratch = "eager-scratch";

// Every pass, in the order in which they run.
std::span<const Pass> registry();

}  // namespace inlane
