// The process's one line of totals, and when to print it.
#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>

#include "capture/recording/recording.hpp"
#include "plugin/inlane.h"

namespace inlane {

// Workers are often killed, so the line cannot wait for exit. It is due once captures give way to replays. A
// program that instantiates more graphs after that gets the new totals, but only at growing intervals.
class Summary {
 public:
  using Clock = std::chrono::steady_clock;

  void add(Outcome outcome, std::size_t lanes_before, std::size_t lanes_after, Clock::time_point now);
  void withdraw(Outcome outcome, std::size_t lanes_before, std::size_t lanes_after);
  [[nodiscard]] InlaneTotals totals() const;

  // Each returns the line if it is due.
  std::optional<std::string> on_launch(Clock::time_point now);
  std::optional<std::string> on_exit();

 private:
  static constexpr std::chrono::seconds kFirstSilence{10};

  std::string take_line();

  mutable std::mutex mutex_;
  bool has_news_ = false;
  InlaneTotals totals_{};
  int launches_since_graph_ = 0;
  Clock::time_point last_graph_;
  Clock::time_point silent_until_;
  Clock::duration silence_ = kFirstSilence;
};

}  // namespace inlane
