// A capture's nodes and strays in the order of the program's calls, and which of them touch the same memory.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "capture/graph/graph.hpp"

namespace inlane {

class Timeline {
 public:
  struct Step {
    bool is_stray = false;
    std::uint32_t index = 0;  // in the graph's nodes or strays
    std::vector<Access> accesses;
  };
  struct Use {
    std::size_t step = 0;
    const Access* access = nullptr;
  };

  // The graph's nodes must be in the program's order.
  explicit Timeline(const Graph& graph);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline() = default;

  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
  [[nodiscard]] std::size_t step_of_stray(std::size_t stray) const { return stray_steps_[stray]; }

  // The uses that may meet one of a stray's accesses, in order: those anywhere in its tensor or declared
  // buffer. Other allocations are often arenas, so there only the address counts. Two reads never meet.
  [[nodiscard]] std::span<const Use> before(std::size_t step, const Access& access) const;
  [[nodiscard]] std::span<const Use> after(std::size_t step, const Access& access) const;

 private:
  using Range = std::pair<std::uint64_t, std::uint64_t>;
  struct Uses {
    std::vector<Use> all;
    std::vector<Use> not_reads;
  };
  static Range reach_of(const Access& access);
  [[nodiscard]] const std::vector<Use>& uses_meeting(const Access& access) const;
  void link_pieces(const Graph& graph);
  void index_uses();

  std::vector<Step> steps_;
  std::vector<std::size_t> stray_steps_;
  std::map<Range, Uses> uses_;
};

}  // namespace inlane
