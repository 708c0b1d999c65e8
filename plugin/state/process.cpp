#include "plugin/state/process.hpp"

#include <pthread.h>

#include <memory>
#include <utility>

#include "plugin/system/per_thread.hpp"

namespace inlane {
namespace {

// Never deleted: other threads and exit handlers may call the driver until the process is gone.
constinit std::atomic<Process*> g_process;
constinit std::atomic_flag g_watching_forks;

struct ThreadStep {
  std::string label;
  Segment last{};
};

struct NodeLabel {
  std::string text;
};

ThreadStep& thread_step() { return per_thread<ThreadStep>(); }

// Threads that did not survive the fork may hold the old state's locks, so the child abandons it.
void forget_parent() {
  g_process = nullptr;
  thread_step().last = {};
  fast_path::g_reasons = 0;
}

}  // namespace

Process::Process() {
  fast_path::set(fast_path::kEagerWork, settings.follows_eager_work);
  fast_path::set(fast_path::kWatches, settings.checks());
  for (const KernelDeclaration& kernel : settings.kernels) {
    memory.declare(kernel);
  }
}

Process* capturing_process() noexcept {
  Process* state = existing_process();
  return state != nullptr && state->captures.any_open() ? state : nullptr;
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

void begin_step(std::string label) { thread_step() = {std::move(label)}; }

const std::string& thread_label() { return thread_step().label; }

Segment next_segment() {
  auto& [label, last] = thread_step();
  if (label.empty()) {
    return {};
  }
  if (!last.step) {
    last.step = std::make_shared<TalliedStep>(TalliedStep{"\"" + label + "\""});
  }
  ++last.number;
  return last;
}

std::string& node_label() { return per_thread<NodeLabel>().text; }

void report_fault(const std::exception& error) noexcept {
  try {
    process().log.write_once(LogLevel::kWarn, error.what(),
                             std::string(error.what()) + ". The program's call went ahead unchanged.");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Out of memory, with no way left to say so.
  }
}

}  // namespace inlane
