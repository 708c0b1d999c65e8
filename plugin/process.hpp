// All that inlane knows about one process. It is created at the first hook that needs it, and anew after
// fork.
#pragma once

#include <atomic>
#include <exception>
#include <string>

#include "capture/arguments.hpp"
#include "capture/eager_order.hpp"
#include "capture/shared_memory.hpp"
#include "passes/stray_ledger.hpp"
#include "plugin/attention.hpp"
#include "plugin/captures.hpp"
#include "plugin/graph_facts.hpp"
#include "plugin/locked.hpp"
#include "plugin/log.hpp"
#include "plugin/reporting.hpp"
#include "plugin/rewrites.hpp"
#include "plugin/settings.hpp"
#include "plugin/summary.hpp"
#include "plugin/watches.hpp"

namespace inlane {

struct Memory {
  MemoryMap map;
  TensorMaps tensor_maps;
  KernelCatalog kernels;
};

struct Process {
  const Settings settings = settings_from_environment();
  Log log{settings.log_level};
  Reporter reporter{settings, log};
  Summary summary;

  std::atomic<std::uint32_t> instantiations = 0;
  std::atomic<bool> capturing = false;             // lets hooks skip the lock while no capture is open
  std::atomic<std::uint64_t> capture_changes = 0;  // no stream leaves its capture while this stays the same
  std::atomic<bool> has_declarations = !settings.kernels.empty();
  std::atomic<std::uint64_t> frees = 0;  // lets a launch skip its watches while nothing has changed
  std::atomic<CUkernel> fill_kernel = nullptr;
  std::atomic<std::uint32_t> calls_while_waiting = 0;  // outside captures, since the ledger last took one
  std::atomic_flag has_checked_driver;

  // Driver calls are made under these two.
  GraphLocks graph_locks;
  std::mutex late_repairs;

  Locked<Captures> captures;  // its lock may be held when taking the next
  Locked<StrayLedger> ledger;
  Locked<GraphFactsMap> graphs;
  Locked<std::vector<std::shared_ptr<StrayCode>>> stray_code;
  Locked<Rewrites> rewrites;  // its lock may be held when taking that of `memory`
  Locked<SharedMemory> shared_memory;
  Locked<Watches> watches;  // its lock may be held when taking the next
  Locked<Memory> memory;
  Locked<EagerOrder> eager;
  Locked<std::unordered_map<CUevent, Site>> event_sites;

  Process();

  void set_capturing(bool open);  // under the lock of `captures`
  AddressRanges shared_ranges();
  bool this_thread_captures();

  // Empty for a graph that was not captured. The record is large, so unless there are strays it is only
  // copied on request.
  FinishedCapture finished_capture(CUgraph graph, bool with_record);

  // Removes the capture that began on `stream`. The result is empty if there is none.
  decltype(Captures::open)::node_type close_capture(CUstream stream);

  template <class Use>
  void with_open_capture(cuuint64_t id, Use use) {
    captures.with([&](Captures& all) {
      if (const auto found = all.open.find(id); found != all.open.end()) {
        use(found->second);
      }
    });
  }
};

Process& process();
Process* existing_process() noexcept;
Process* capturing_process() noexcept;  // null while no capture is open

std::string& thread_label();  // of graphs
std::string& node_label();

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

// For a share without which the program's call would fail, as when it updates a rewritten executable.
template <class Action>
void guarded_twice(Action action) noexcept {
  try {
    action();
  } catch (const std::exception&) {
    guarded(action);
  }
}

}  // namespace inlane
