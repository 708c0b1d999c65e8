// Finds the proof that strays are scratch expansions whose results are lost, within one capture.
// docs/scratch.md gives the rules.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <vector>

#include "passes/strays/timeline.hpp"

namespace inlane {

using StrayIndex = std::uint32_t;  // in a graph's `strays`

// An address in one allocation. A later allocation at the same address is another buffer.
struct Location {
  std::uint64_t generation = 0;
  std::uint64_t address = 0;
  auto operator<=>(const Location&) const = default;
};

inline Location location_of(const Access& access) { return {access.buffer.generation, access.address}; }

// The entries of a map by location that the access covers.
template <class Map>
auto covered_by(const Access& access, Map& map) {
  return std::ranges::subrange(map.lower_bound(location_of(access)),
                               map.lower_bound({access.buffer.generation, access.end()}));
}

// How data flows through the strays of one capture. It does not refer to the graph, so it may outlive it.
struct StrayFlow {
  using Sources = std::set<Location>;

  struct Target {
    std::vector<StrayIndex> fills{};   // the last write of each run of stray writes that a node then uses
    std::optional<Sources> sources{};  // of the first fill that can serve as proof
    bool proven = false;               // another such fill has other sources
    bool spoiled = false;              // it is no scratch buffer, so the three above are empty
    bool declared = false;             // as scratch
    std::vector<StrayIndex> readers{};
    std::vector<StrayIndex> writers{};  // those with an unknown direction too
  };
  struct Links {
    std::vector<StrayIndex> feeders{};  // earlier strays whose results it may use
    std::vector<Location> written{};
    bool initialises = false;  // a node may write what it writes
    bool accumulates = false;  // it updates a buffer in place that no earlier stray has written
  };

  std::map<Location, Target> targets;  // where an access of a stray starts, or a write of a node
  std::vector<Links> strays;

  [[nodiscard]] bool is_declared(const Access& access) const;

  // `chosen`, by stray, and all that must move with them: their feeders, and the other fills of their
  // buffers, which the first replay would otherwise overwrite for good.
  [[nodiscard]] std::vector<bool> with_companions(std::vector<bool> chosen) const;
};

StrayFlow trace_strays(const Graph& graph, const Timeline& timeline);

}  // namespace inlane
