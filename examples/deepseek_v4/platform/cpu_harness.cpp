// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "platform/cpu_harness.hpp"

#include <dlfcn.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <csetjmp>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace dsv4::harness {
namespace {

constexpr std::size_t kStackBytes = 64UL * 1024;
constexpr std::size_t kSharedBytes = 256UL * 1024;
constexpr std::size_t kSharedAlignment = 1024;
constexpr std::size_t kMostLanes = 64;
constexpr std::size_t kMostWaves = 32;
constexpr std::size_t kBarriers = 16;
constexpr std::size_t kCopyBytes = 16;
constexpr int kPoison = 0xFF;  // NaN as bf16 and as float.

using Waves = std::bitset<kMostWaves>;

enum class Reason : std::uint8_t { exchange, arrive, wait, end };

// Where a fiber has paused.
struct Stop {
  Reason reason = Reason::end;
  unsigned barrier = 0;
  int threads = 0;  // That open the barrier.

  bool operator==(const Stop&) const = default;
};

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
  Stop stop;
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
  int threads;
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
    pause({Reason::end});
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

void expect(bool condition, const char* complaint) {
  if (!condition) {
    machine.fibers.clear();  // They are stuck in the middle of this kernel.
    throw std::runtime_error(complaint);
  }
}

// Runs it to its next barrier, or to its end.
Stop run_wave(Fibers wave) {
  for (;;) {
    machine.turn ^= 1U;
    for (const auto& fiber : wave) {
      resume(*fiber);
    }
    const Stop stop = wave.front()->stop;
    expect(std::ranges::all_of(wave, [&](const auto& fiber) { return fiber->stop == stop; }),
           "the lanes of a wave did not all reach a shuffle or barrier");
    if (stop.reason != Reason::exchange) {
      return stop;
    }
  }
}

struct Barrier {
  int threads = 0;
  Waves arrived;
  Waves waiting;
};

// The waves that go on, which are none unless this wave's arrival opens the barrier.
Waves arrive(Barrier& barrier, std::size_t wave, Stop stop) {
  expect(barrier.arrived.none() || barrier.threads == stop.threads,
         "the waves at a barrier expect different numbers of threads");
  expect(!barrier.arrived[wave], "a wave reached a barrier twice before it opened");
  barrier.threads = stop.threads;
  barrier.arrived[wave] = true;
  barrier.waiting[wave] = stop.reason == Reason::wait;
  const bool opens = static_cast<int>(barrier.arrived.count()) * machine.lanes == barrier.threads;
  return opens ? std::exchange(barrier, {}).waiting : Waves{};
}

void run_block(Fibers block, bool backwards) {
  const auto lanes = static_cast<std::size_t>(machine.lanes);
  const std::size_t waves = block.size() / lanes;
  std::array<Barrier, kBarriers> barriers{};
  Waves halted;
  Waves yielding;
  while (halted.count() < waves) {
    if ((halted | yielding).count() == waves) {
      yielding.reset();
    }
    std::size_t wave = backwards ? waves - 1 : 0;
    while (halted[wave] || yielding[wave]) {
      wave = backwards ? wave - 1 : wave + 1;
    }
    const Stop stop = run_wave(block.subspan(wave * lanes, lanes));
    halted[wave] = stop.reason != Reason::arrive;
    // The others go first, so that they overwrite whatever this wave has handed over too early.
    yielding[wave] = backwards && stop.reason == Reason::arrive;
    if (stop.reason != Reason::end) {
      expect(stop.barrier < kBarriers, "a block has only 16 barriers");
      halted &= ~arrive(barriers[stop.barrier], wave, stop);
    }
  }
  expect(std::ranges::all_of(barriers, [](const Barrier& barrier) { return barrier.arrived.none(); }),
         "the waves of a block did not all reach a barrier");
  expect(std::ranges::all_of(block, [](const auto& fiber) { return fiber->copies.empty(); }),
         "a thread ended without waiting for its copies");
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
  machine.threads = size.threads;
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
void sync_block() { wait_at(0, machine.threads); }
void arrive_at(int barrier, int threads) { pause({Reason::arrive, static_cast<unsigned>(barrier), threads}); }
void wait_at(int barrier, int threads) { pause({Reason::wait, static_cast<unsigned>(barrier), threads}); }

std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(static_cast<const char*>(pointer) - shared_bytes());
}

const Words* exchange(Words words) {
  Words* const all = machine.exchanged[machine.turn].data();
  all[thread_index() % machine.lanes] = words;
  pause({Reason::exchange});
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
