#include "plugin/state/summary.hpp"

#include <unistd.h>

#include "capture/support/format.hpp"
#include "plugin/state/fast_path.hpp"

namespace inlane {

void Summary::add(Outcome outcome, std::size_t lanes_before, std::size_t lanes_after, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  ++totals_.seen;
  totals_.rewritten += outcome == Outcome::kRewritten ? 1 : 0;
  totals_.passed_through += outcome == Outcome::kPassedThrough ? 1 : 0;
  totals_.lanes_before += lanes_before;
  totals_.lanes_after += lanes_after;
  launches_since_graph_ = 0;
  last_graph_ = now;
  has_news_ = true;
  fast_path::set(fast_path::kSummary, true);
}

void Summary::withdraw(Outcome outcome, std::size_t lanes_before, std::size_t lanes_after) {
  const std::scoped_lock lock(mutex_);
  --totals_.seen;
  totals_.rewritten -= outcome == Outcome::kRewritten ? 1 : 0;
  totals_.passed_through -= outcome == Outcome::kPassedThrough ? 1 : 0;
  totals_.lanes_before -= lanes_before;
  totals_.lanes_after -= lanes_after;
}

InlaneTotals Summary::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

std::optional<std::string> Summary::on_launch(Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  // Many programs try each graph once before they capture the next, so one prompt launch proves nothing.
  const bool replaying = launches_since_graph_ > 0 || now - last_graph_ >= std::chrono::seconds(1);
  launches_since_graph_ = 1;
  if (!has_news_ || !replaying || now < silent_until_) {
    return std::nullopt;
  }
  silent_until_ = now + silence_;
  silence_ *= 2;
  return take_line();
}

std::optional<std::string> Summary::on_exit() {
  const std::scoped_lock lock(mutex_);
  return has_news_ ? std::optional(take_line()) : std::nullopt;
}

std::string Summary::take_line() {
  has_news_ = false;
  fast_path::set(fast_path::kSummary, false);
  return fmt::format("{} graph{} seen, {} rewritten, {} passed through; lanes {} -> {} (predicted), pid {}",
                     totals_.seen, totals_.seen == 1 ? "" : "s", totals_.rewritten, totals_.passed_through,
                     totals_.lanes_before, totals_.lanes_after, getpid());
}

}  // namespace inlane
