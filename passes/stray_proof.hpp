// Finds the proof that strays are scratch expansions whose results are lost, within one capture or across a
// process's captures. docs/scratch.md gives the rules.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "passes/timeline.hpp"

namespace inlane {

using StrayIndex = std::uint32_t;  // in a graph's `strays`

// An address in one allocation. A later allocation at the same address is another buffer.
struct Location {
  std::uint64_t generation = 0;
  std::uint64_t address = 0;
  auto operator<=>(const Location&) const = default;
};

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
  };

  std::map<Location, Target> targets;  // where an access of a stray starts, or a write of a node
  std::vector<Links> strays;

  [[nodiscard]] bool is_declared(const Access& access) const;

  // `chosen`, by stray, and all that must move with them: their feeders, and the other fills of their
  // buffers, which the first replay would otherwise overwrite for good.
  [[nodiscard]] std::vector<bool> with_companions(std::vector<bool> chosen) const;
};

StrayFlow trace_strays(const Graph& graph, const Timeline& timeline);

// Gathers proof across the captures of a process, since a piecewise graph may hold a single expansion. A fill
// that is not proven "waits" for one from other sources, until something may have made use of its result.
// The class is not thread-safe.
class StrayLedger {
 public:
  using CaptureId = std::uint64_t;

  // Takes finished captures, read with their accesses and strays, in the order in which they end. One with no
  // strays only matters while is_waiting(). Returns the earlier captures whose strays this one has proven.
  std::vector<CaptureId> add(CaptureId id, const Graph& graph);

  // The result has an entry for each stray of the capture, or is empty if none is proven.
  [[nodiscard]] std::vector<bool> proven(CaptureId id) const;

  // Whether a fill of this capture waits. Once none does, add() never returns the capture again.
  [[nodiscard]] bool may_be_proven(CaptureId id) const { return waiting_captures_.contains(id); }
  [[nodiscard]] bool is_waiting() const { return !waiting_captures_.empty(); }
  [[nodiscard]] bool empty() const { return !is_waiting() && proven_buffers_.empty(); }

  // Ends the wait of the fills whose buffers work outside any capture uses.
  void note_eager_work(std::span<const Access> accesses);

  // Ends every wait. After a graph's launch, a fill may have served its purpose.
  void stop_waiting();

  // Drops a capture that can no longer be launched. The buffers that it helped to prove stay proven.
  void forget(CaptureId id);

 private:
  struct WaitingCapture {
    StrayFlow flow;
    std::set<Location> buffers;
  };

  [[nodiscard]] bool proves(const Location& buffer, const StrayFlow::Target& target) const;
  void prove(CaptureId id, const StrayFlow& flow, std::span<const Location> buffers);
  void end_waits_disproved_by(const Timeline& timeline);
  void end_wait(CaptureId id, const Location& buffer);
  void end_waits(const Access& access);

  std::set<Location> proven_buffers_;
  std::map<CaptureId, std::vector<bool>> proven_strays_;
  std::map<CaptureId, WaitingCapture> waiting_captures_;
  std::map<Location, std::set<CaptureId>> waiting_buffers_;
};

}  // namespace inlane
