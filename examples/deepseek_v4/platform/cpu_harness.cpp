// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "platform/cpu_harness.hpp"

#include <dlfcn.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace dsv4::harness {
namespace {

constexpr std::size_t kStackBytes = 64UL * 1024;
constexpr std::size_t kSharedBytes = 256UL * 1024;
constexpr std::size_t kSharedAlignment = 1024;
constexpr std::size_t kMostLanes = 64;
constexpr std::size_t kCopyBytes = 16;
constexpr int kPoison = 0xFF;  // NaN as bf16 and as float.

enum class Stop : std::uint8_t { exchange, barrier, end };

struct Copy {
  void* target;
  const void* source;  // Null for zeros.
  int commit;
};

struct Fiber {
  std::array<char, kStackBytes> stack;
  std::jmp_buf resume_point;
  bool started = false;
  int index = 0;
  Stop stop = Stop::end;
  std::deque<Copy> copies;
  int commits = 0;
};

struct Machine {
  alignas(kSharedAlignment) std::array<char, kSharedBytes> shared;
  std::mutex mutex;
  std::vector<std::unique_ptr<Fiber>> fibers;
  std::jmp_buf scheduler;
  const std::function<void()>* thread_body;
  Fiber* running;
  int lanes;
  int block_x;
  int block_y;
  // Two in turn, since the first lanes write their next words before the last have read these.
  std::array<std::array<Words, kMostLanes>, 2> exchanged;
  std::size_t turn;
};

Machine machine;

std::vector<LaunchSize>& declared() {
  static std::vector<LaunchSize> sizes;
  return sizes;
}

// swapcontext makes a system call at every switch, so a context only gives a fiber its stack.
// NOLINTBEGIN(cert-err52-cpp)
void pause(Stop stop) {
  machine.running->stop = stop;
  if (_setjmp(machine.running->resume_point) == 0) {
    _longjmp(machine.scheduler, 1);
  }
}

[[noreturn]] void fiber_main() {
  for (;;) {
    (*machine.thread_body)();
    machine.running->copies.clear();
    pause(Stop::end);
  }
}

[[gnu::noinline]] void start(Fiber& fiber) {
  fiber.started = true;
  ucontext_t context;
  if (getcontext(&context) != 0) {
    throw std::runtime_error("the harness could not make a fiber");
  }
  context.uc_stack.ss_sp = fiber.stack.data();
  context.uc_stack.ss_size = fiber.stack.size();
  context.uc_link = nullptr;
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

void resume(Fiber& fiber) {
  machine.running = &fiber;
  if (_setjmp(machine.scheduler) == 0) {
    if (machine.running->started) {
      _longjmp(machine.running->resume_point, 1);
    }
    start(*machine.running);
  }
}
// NOLINTEND(cert-err52-cpp)

using Fibers = std::span<const std::unique_ptr<Fiber>>;

Stop common_stop(Fibers fibers, const char* complaint) {
  const Stop stop = fibers.front()->stop;
  if (!std::ranges::all_of(fibers, [&](const auto& fiber) { return fiber->stop == stop; })) {
    machine.fibers.clear();  // They are stuck in the middle of this kernel.
    throw std::runtime_error(complaint);
  }
  return stop;
}

void run_wave(Fibers wave) {
  do {
    machine.turn ^= 1U;
    for (const auto& fiber : wave) {
      resume(*fiber);
    }
  } while (common_stop(wave, "the lanes of a wave did not all reach a shuffle or barrier") == Stop::exchange);
}

void run_block(Fibers block, bool backwards) {
  const auto lanes = static_cast<std::size_t>(machine.lanes);
  do {
    for (std::size_t first = 0; first < block.size(); first += lanes) {
      run_wave(block.subspan(backwards ? block.size() - lanes - first : first, lanes));
    }
  } while (common_stop(block, "the waves of a block did not all reach a barrier") == Stop::barrier);
}

}  // namespace

LaunchSize declare(LaunchSize size) { return declared().emplace_back(size); }

void run(const LaunchSize& size, Grid grid, const std::function<void()>& thread_body) {
  const std::scoped_lock lock(machine.mutex);
  const auto threads = static_cast<std::size_t>(size.threads);
  while (machine.fibers.size() < threads) {
    machine.fibers.push_back(std::make_unique_for_overwrite<Fiber>());
    machine.fibers.back()->index = static_cast<int>(machine.fibers.size()) - 1;
  }
  machine.thread_body = &thread_body;
  machine.lanes = size.lanes;
  for (machine.block_y = 0; machine.block_y < grid.y; ++machine.block_y) {
    for (machine.block_x = 0; machine.block_x < grid.x; ++machine.block_x) {
      std::memset(machine.shared.data(), kPoison, static_cast<std::size_t>(size.shared_bytes));
      run_block(Fibers(machine.fibers).first(threads), (machine.block_x + machine.block_y) % 2 != 0);
    }
  }
}

int thread_index() { return machine.running->index; }
int block_x() { return machine.block_x; }
int block_y() { return machine.block_y; }
char* shared_bytes() { return machine.shared.data(); }
void sync_block() { pause(Stop::barrier); }

std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(static_cast<const char*>(pointer) - shared_bytes());
}

const Words* exchange(Words words) {
  Words* const all = machine.exchanged[machine.turn].data();
  all[thread_index() % machine.lanes] = words;
  pause(Stop::exchange);
  return all;
}

std::uint32_t shuffle_xor(std::uint32_t value, int mask) {
  return static_cast<std::uint32_t>(exchange({value, 0})[(thread_index() % machine.lanes) ^ mask].first);
}

void copy_async(void* target, const void* source, bool valid) {
  std::memset(target, kPoison, kCopyBytes);
  machine.running->copies.push_back({target, valid ? source : nullptr, machine.running->commits});
}

void commit_copies() { ++machine.running->commits; }

void wait_copies(int pending) {
  auto& copies = machine.running->copies;
  for (; !copies.empty() && copies.front().commit < machine.running->commits - pending; copies.pop_front()) {
    if (copies.front().source == nullptr) {
      std::memset(copies.front().target, 0, kCopyBytes);
    } else {
      std::memcpy(copies.front().target, copies.front().source, kCopyBytes);
    }
  }
}

}  // namespace dsv4::harness

const char* dsv4_launch_sizes() {
  static const std::string text = [] {
    std::ostringstream lines;
    for (const auto& size : dsv4::harness::declared()) {
      Dl_info symbol{};
      dladdr(size.kernel, &symbol);
      lines << (symbol.dli_sname == nullptr ? "?" : symbol.dli_sname) << ' ' << size.threads << ' '
            << size.shared_bytes << '\n';
    }
    return lines.str();
  }();
  return text.c_str();
}
