// Sparse MLA's forward pass as a pipeline, in which copies, the softmax and the two products overlap.
//
// A block stays on its multiprocessor and takes one job after another: 64 heads of a token, over the slots of
// one split. A step is one tile of slots, and the steps take turns on two stages of shared memory. Each stage
// has a scoring group, which loads it and computes its weights. The ring does not drain between jobs:
//
//   the stage's scoring group  --weighted-->  two summing groups  --free-->
//
// Whatever belongs to a stage is written again only after a whole turn of that ring. The scoring groups hand
// each other the state of the softmax. q has one buffer, which is refilled after a job's last scores.
#include "kernels/sparse_mla_specialized.hpp"

#include <algorithm>

#include "platform/early_launch.hpp"
#include "platform/roles.hpp"

#ifdef DSV4_WGMMA

namespace dsv4::attention::specialized {

using Tiles = SpecializedLayout;
using Shared = SpecializedShared;

constexpr int kThreads = 4 * kGroupThreads;
constexpr int kRowThreads = 8;
constexpr int kPassRows = kGroupThreads / kRowThreads;
constexpr int kPasses = Tiles::kSlots / kPassRows;
static_assert(Tiles::kHeads == Tiles::kSlots && Tiles::kHeads == kGroupRows && Tiles::kStages == 2);

// A thread starts with 128 registers, which a summing thread needs for its results alone.
constexpr int kScoringRegisters = 96;
constexpr int kSummingRegisters = 160;
static_assert(2 * (kScoringRegisters + kSummingRegisters) * kGroupThreads <= kProcessorRegisters);

// Weights may grow to 2^8 before the results so far are shrunk, so most steps shrink nothing.
constexpr float kHeadroom = 8;

// A barrier for each stage, between the threads that hand something over and those that take it.
template <int kNumber, int kMeeting>
struct Handover {
  DSV4_DEVICE static void give(int stage) { arrive_at(kNumber * Tiles::kStages + stage, kMeeting); }
  DSV4_DEVICE static void take(int stage) { wait_at(kNumber * Tiles::kStages + stage, kMeeting); }
};

using Loaded = Handover<1, kGroupThreads>;  // Within the stage's scoring group.
using Weighted = Handover<2, 3 * kGroupThreads>;
using Free = Handover<3, 3 * kGroupThreads>;
// From one scoring group to the other. They bear the stage of the group that takes them.
using Turn = Handover<4, 2 * kGroupThreads>;
using QueriesLoaded = Handover<5, 2 * kGroupThreads>;

struct Job {
  Index token;
  int split;
  int first_head;
};

// Block b does jobs b, b + blocks, and so on. Every job takes the same number of steps.
struct Schedule {
  unsigned jobs;
  unsigned blocks;
  unsigned head_blocks;
  unsigned splits;
  int steps;

  DSV4_DEVICE Job job(unsigned number) const {
    const unsigned rest = number / head_blocks;
    return {rest / splits, static_cast<int>(rest % splits),
            static_cast<int>(number % head_blocks) * Tiles::kHeads};
  }
};

DSV4_DEVICE unsigned first_job() { return static_cast<unsigned>(block_x()); }

// The row of Results that holds the job's first head.
DSV4_DEVICE Index first_result(const Problem& problem, const Job& job) {
  return (job.split * problem.tokens + job.token) * problem.heads + job.first_head;
}

DSV4_DEVICE const bf16* queries_of(const Problem& problem, const Job& job) {
  return problem.q + (job.token * problem.heads + job.first_head) * problem.stride;
}

// The row of a tile that this scoring thread helps to copy in a pass.
DSV4_DEVICE int row_of_pass(int pass) {
  return pass * kPassRows + thread_index() % kGroupThreads / kRowThreads;
}

// Starts this thread's share of the copy of row `row` of `source`, or of zeros if that is -1.
DSV4_DEVICE void copy_row(Tile<Tiles::kSlots, kChannels>& tile, int pass, const bf16* source, int row,
                          int stride) {
  const int first = thread_index() % kRowThreads * kVector;
  source += Index{row < 0 ? 0 : row} * stride + first;
  bf16* const target = tile.at(row_of_pass(0), first) + pass * kPassRows * kRowThreads * kVector;
#pragma unroll
  for (int column = 0; column < kChannels; column += kRowThreads * kVector) {
    copy_async(target + column * Tiles::kSlots, source + column, row >= 0);  // Whole panels further on.
  }
}

// A row is as many cache lines as it has threads.
DSV4_DEVICE void prefetch_row(const bf16* source, int row, int stride) {
  static_assert(kChannels * sizeof(bf16) == kRowThreads * kCacheLineBytes);
  if (row >= 0) {
    prefetch(source + Index{row} * stride + thread_index() % kRowThreads * (kChannels / kRowThreads));
  }
}

DSV4_DEVICE int head_of_pass(const Problem& problem, const Job& job, int pass) {
  return job.first_head + row_of_pass(pass) < problem.heads ? row_of_pass(pass) : -1;
}

DSV4_DEVICE void load_queries(Shared& shared, const Problem& problem, const Job& job, int stage) {
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    copy_row(shared.q, pass, queries_of(problem, job), head_of_pass(problem, job, pass), problem.stride);
  }
  commit_copies();
  wait_copies<0>();
  fence_tiles();
  QueriesLoaded::give(stage ^ 1);
}

// No scores are computed while q is copied, so that copy should not have to wait for device memory.
DSV4_DEVICE void prefetch_queries(const Problem& problem, const Job& job) {
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    prefetch_row(queries_of(problem, job), head_of_pass(problem, job, pass), problem.stride);
  }
}

// The step that a scoring group is at.
struct Cursor {
  unsigned number;
  int step;
  Job job{};

  DSV4_DEVICE void advance(const Schedule& schedule, int steps) {
    for (step += steps; step >= schedule.steps; step -= schedule.steps) {
      number += schedule.blocks;
      job = schedule.job(number);
    }
  }
};

// The values stay unchecked, since any use of them would wait for the load.
DSV4_DEVICE void read_indices(int (&rows)[kPasses], const Problem& problem, const Schedule& schedule,
                              const Cursor& at) {
  const int first_slot = (at.job.split * schedule.steps + at.step) * Tiles::kSlots + row_of_pass(0);
  const int slots = at.number < schedule.jobs ? problem.width - first_slot : 0;
  const Index first = at.job.token * problem.width + first_slot;
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    rows[pass] = pass * kPassRows < slots ? problem.indices[first + Index{pass} * kPassRows] : -1;
  }
}

DSV4_DEVICE void start_rows(Shared& shared, const Problem& problem, const int (&rows)[kPasses], int stage) {
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int row = rows[pass] >= 0 && rows[pass] < problem.rows ? rows[pass] : -1;
    copy_row(shared.kv.rows[stage], pass, problem.kv, row, problem.stride);
    if (thread_index() % kRowThreads == 0) {
      shared.kv.mask[stage][row_of_pass(pass)] = row >= 0 ? 0 : -kInfinity;
    }
  }
  commit_copies();
}

// The sink is a score with no row, which the first lane of a head counts.
DSV4_DEVICE Softmax first_state(const Problem& problem, const Job& job, bool has_sink) {
  Softmax state;
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    const int head = job.first_head + product_row(r);
    state.base[r] =
        has_sink && head < problem.heads ? maximum(problem.sink[head] * kLog2E, kNoScore) : kNoScore;
    state.total[r] = place_in_row() == 0 ? 1 : 0;
  }
  return state;
}

// Turns a tile's scores into the stage's weights.
DSV4_DEVICE void weigh(Shared& shared, int stage, Product<Tiles::kSlots>& scores, Softmax& state) {
#pragma unroll
  for (int c = 0; c < scores.kLaneColumns; ++c) {
    const float mask = shared.kv.mask[stage][product_column(c)];
#pragma unroll
    for (auto& row : scores.values) {
      row[c] = row[c] * (kScale * kLog2E) + mask;
    }
  }
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    float best = state.base[r];
#pragma unroll
    for (const float value : scores.values[r]) {
      best = maximum(best, value);
    }
    best = row_max(best);
    const bool moves = best - state.base[r] > kHeadroom;
    const float shrink = moves ? fast_exp2(state.base[r] - best) : 1;
    state.base[r] = moves ? best : state.base[r];
    state.total[r] *= shrink;
#pragma unroll
    for (float& value : scores.values[r]) {
      value = fast_exp2(value - state.base[r]);
      state.total[r] += value;
    }
    if (place_in_row() == 0) {
      shared.shrink[stage][product_row(r)] = shrink;
    }
  }
  store_product(shared.weights[stage], 0, 0, scores);
}

DSV4_DEVICE void finish_job(Shared& shared, const Problem& problem, const Job& job, int stage,
                            const Softmax& state, float* log_sum) {
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    const float total = row_sum(state.total[r]);
    if (place_in_row() == 0) {
      shared.normalize[stage][product_row(r)] = fast_reciprocal(total);
      if (job.first_head + product_row(r) < problem.heads) {
        log_sum[first_result(problem, job) + product_row(r)] = (state.base[r] + fast_log2(total)) * kLn2;
      }
    }
  }
}

DSV4_DEVICE void score(Shared& shared, const Problem& problem, const Schedule& schedule, int stage,
                       float* log_sum) {
  Cursor next{first_job(), 0, schedule.job(first_job())};
  next.advance(schedule, stage);
  int rows[kPasses];
  read_indices(rows, problem, schedule, next);
  // This group starts as if it had just finished a job.
  if (stage == 1) {
    Turn::give(0);
    load_queries(shared, problem, schedule.job(first_job()), stage);
  }
  Softmax& passed_on = shared.softmax[thread_index() % kGroupThreads];
  while (next.number < schedule.jobs) {
    const auto [number, step, job] = next;
    const bool last = step == schedule.steps - 1;
    const bool has_next_job = number + schedule.blocks < schedule.jobs;
    start_rows(shared, problem, rows, stage);
    next.advance(schedule, Tiles::kStages);
    Softmax state{};
    if (step == 0) {
      state = first_state(problem, job, schedule.splits == 1);
      QueriesLoaded::take(stage);
    }
    wait_copies<0>();
    fence_tiles();
    read_indices(rows, problem, schedule, next);
    Product<Tiles::kSlots> scores{};
    Loaded::take(stage);
    multiply_add_wide<kChannels>(scores, rows_of(shared.q), rows_of(shared.kv.rows[stage]));

    Turn::take(stage);
    if (step != 0) {
      state = passed_on;
    }
    weigh(shared, stage, scores, state);
    if (last) {
      finish_job(shared, problem, job, stage, state, log_sum);
    }
    passed_on = state;
    fence_tiles();
    Weighted::give(stage);
    if (!last || has_next_job) {
      Turn::give(stage ^ 1);
    }
    if (last && has_next_job) {
      load_queries(shared, problem, schedule.job(number + schedule.blocks), stage);
    } else if (step == schedule.steps / 2 && has_next_job) {
      prefetch_queries(problem, schedule.job(number + schedule.blocks));
    }
    Free::take(stage);
  }
}

// Adds up the weighted rows in half of the channels.
DSV4_DEVICE void sum_rows(Shared& shared, const Problem& problem, const Schedule& schedule, int first_channel,
                          bf16* out) {
  int stage = 0;
  for (unsigned number = first_job(); number < schedule.jobs; number += schedule.blocks) {
    Product<kChannels / 2> result{};
    float normalize[kLaneRows] = {};
    for (int step = 0; step < schedule.steps; ++step, stage ^= 1) {
      Weighted::take(stage);
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) {
        if (const float shrink = shared.shrink[stage][product_row(r)]; step != 0 && shrink != 1) {
#pragma unroll
          for (float& value : result.values[r]) {
            value *= shrink;
          }
        }
        if (step == schedule.steps - 1) {
          normalize[r] = shared.normalize[stage][product_row(r)];
        }
      }
      multiply_add_wide<Tiles::kSlots>(result, rows_of(shared.weights[stage]),
                                       columns_of(shared.kv.rows[stage], first_channel));
      Free::give(stage);
    }

    const Job job = schedule.job(number);
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
#pragma unroll
      for (float& value : result.values[r]) {
        value *= normalize[r];
      }
      store_row(out + (first_result(problem, job) + product_row(r)) * kChannels + first_channel,
                job.first_head + product_row(r) < problem.heads, result.values[r]);
    }
  }
}

DSV4_KERNEL(kThreads, 1)
void sparse_mla_specialized_kernel(const Problem problem, const Schedule schedule, bf16* out,
                                   float* log_sum) {
  auto& shared = shared_memory<Shared>();
  const int group = group_index();
  let_next_start();
  if (group < Tiles::kStages) {
    give_up_registers<kScoringRegisters>();
    score(shared, problem, schedule, group, log_sum);
  } else {
    take_registers<kSummingRegisters>();
    sum_rows(shared, problem, schedule, (group - 2) * (kChannels / 2), out);
  }
}

}  // namespace dsv4::attention::specialized

void dsv4::attention::attend_specialized(Stream stream, const Problem& problem, const Results& results) {
  using namespace specialized;
  const Index head_blocks = ceil_div(problem.heads, Tiles::kHeads);
  const Index jobs = problem.tokens * results.splits * head_blocks;
  if (!has_work({jobs})) {
    return;
  }
  const Schedule schedule{.jobs = static_cast<unsigned>(jobs),
                          .blocks = static_cast<unsigned>(std::min<Index>(jobs, processor_count())),
                          .head_blocks = static_cast<unsigned>(head_blocks),
                          .splits = static_cast<unsigned>(results.splits),
                          .steps = split_slots<Tiles>(problem, results.splits) / Tiles::kSlots};
  launch<sparse_mla_specialized_kernel, kThreads, Shared>(stream, {schedule.blocks}, problem, schedule,
                                                          results.out, results.log_sum);
}

#endif
