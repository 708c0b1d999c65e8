#include "plugin/process.hpp"

#include <pthread.h>

#include <memory>

#include "plugin/late_repairs.hpp"

namespace inlane {
namespace {

// Never deleted: other threads and exit handlers may call the driver until the process is gone.
constinit std::atomic<Process*> g_process;
constinit std::atomic_flag g_watching_forks;

// Threads that did not survive the fork may hold the old state's locks, so the child abandons it.
void forget_parent() {
  g_process = nullptr;
  attention::g_reasons = 0;
}

[[gnu::destructor]] void say_last_words() {
  guarded([] {
    if (Process* state = existing_process()) {
      report_all_waiting(*state);
      if (const auto line = state->summary.on_exit()) {
        state->log.write(LogLevel::kInfo, *line);
      }
      state->reporter.write_repeats();
    }
  });
}

}  // namespace

Process::Process() {
  attention::set(attention::kSettings, settings.checks() || settings.follows_eager_work);
  memory.with([&](Memory& known) {
    for (const KernelDeclaration& kernel : settings.kernels) {
      known.kernels.declare(kernel);
    }
  });
}

void Process::set_capturing(bool open) {
  capturing = open;
  ++capture_changes;
  attention::set(attention::kCapture, open);
}

AddressRanges Process::shared_ranges() {
  return shared_memory.with([](const SharedMemory& shared) { return shared.ranges(); });
}

bool Process::this_thread_captures() {
  return capturing && captures.with([](const Captures& all) { return all.this_thread_captures(); });
}

FinishedCapture Process::finished_capture(CUgraph graph, bool with_record) {
  return captures.with([&](const Captures& all) {
    const auto found = all.finished.find(graph);
    if (found == all.finished.end()) {
      return FinishedCapture{};
    }
    const FinishedCapture& capture = found->second;
    return with_record || has_strays(capture) ? capture : FinishedCapture{capture.label, {}, capture.notes};
  });
}

decltype(Captures::open)::node_type Process::close_capture(CUstream stream) {
  return captures.with([&](Captures& all) {
    const auto found = std::ranges::find_if(
        all.open, [&](const auto& entry) { return entry.second.recorder.began_on(key_of(stream)); });
    auto closed = found == all.open.end() ? decltype(all.open)::node_type() : all.open.extract(found);
    set_capturing(!all.open.empty());
    return closed;
  });
}

Process* capturing_process() noexcept {
  Process* state = existing_process();
  return state != nullptr && state->capturing.load(std::memory_order_relaxed) ? state : nullptr;
}

Process* existing_process() noexcept { return g_process.load(std::memory_order_acquire); }

Process& process() {
  Process* state = existing_process();
  if (state != nullptr) {
    return *state;
  }
  if (!g_watching_forks.test_and_set()) {
    pthread_atfork(nullptr, nullptr, forget_parent);
  }
  auto fresh = std::make_unique<Process>();
  if (g_process.compare_exchange_strong(state, fresh.get())) {
    state = fresh.release();
    for (const std::string& complaint : state->settings.complaints) {
      state->log.write(LogLevel::kWarn, complaint);
    }
  }
  return *state;
}

std::string& thread_label() {
  thread_local std::string label;
  return label;
}

std::string& node_label() {
  thread_local std::string label;
  return label;
}

void report_fault(const std::exception& error) noexcept {
  try {
    process().log.write_once(LogLevel::kWarn, error.what(),
                             std::string(error.what()) + ". The program's call went ahead unchanged.");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Out of memory, with no way left to say so.
  }
}

}  // namespace inlane
