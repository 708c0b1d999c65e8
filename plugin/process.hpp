// All that inlane knows about one process. It is created at the first hook that needs it, and anew after
// fork.
#pragma once

#include <atomic>
#include <exception>
#include <string>

#include "capture/shared_memory.hpp"
#include "plugin/captures.hpp"
#include "plugin/locked.hpp"
#include "plugin/log.hpp"
#include "plugin/rewrites.hpp"
#include "plugin/settings.hpp"
#include "plugin/summary.hpp"

namespace inlane {

struct Process {
  const Settings settings = settings_from_environment();
  Log log{settings.log_level};
  Summary summary;
  std::atomic<std::uint32_t> instantiations = 0;
  std::atomic<bool> capturing = false;  // lets hooks skip the lock while no capture is open
  Locked<Captures> captures;
  Locked<Rewrites> rewrites;
  Locked<SharedMemory> shared_memory;
};

Process& process();
Process* existing_process() noexcept;

std::string& thread_label();

void report_fault(const std::exception& error) noexcept;

// Runs inlane's own share of a hook. No fault of ours may reach the program.
template <class Action>
void guarded(Action action) noexcept {
  try {
    action();
  } catch (const std::exception& error) {
    report_fault(error);
  }
}

}  // namespace inlane
