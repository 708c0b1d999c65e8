// Adds up each KV row's gradient in a fixed order. Float atomics would not, so the index lists are inverted
// first.
#include "kernels/sparse_mla_kv_sum.hpp"

namespace dsv4::attention::kv_sum {

constexpr int kThreads = 256;
constexpr int kRowThreads = kChannels / kVector;
constexpr int kTeams = kThreads / kRowThreads;
constexpr int kBatch = 8;  // The loads that a thread keeps in flight.

// readers[row][token] adds up kReader + slot over the token's slots that hold the row. So it is 0 for no
// slot, names the slot if there is one, and is at least 2 * kReader if the token lists the row more than
// once.
constexpr int kReader = kMostSlots;

DSV4_KERNEL(kThreads)
void clear_readers_kernel(std::int32_t* readers, Index count) {
  const Index first = grid_thread_index<kThreads>() * 4;
  if (first + 4 <= count) {
    store_packed(readers + first, Packed{});
  } else {
    for (Index i = first; i < count; ++i) {
      readers[i] = 0;
    }
  }
}

DSV4_KERNEL(kThreads)
void find_readers_kernel(const Problem problem, const Chunk chunk) {
  for (int slot = thread_index(); slot < problem.width; slot += kThreads) {
    if (const Index row = problem.row_in(chunk.first + block_x(), slot); row >= 0) {
      atomic_add(chunk.readers + row * chunk.count + block_x(), kReader + slot);
    }
  }
}

struct Shared {
  Floats sums[kTeams][kRowThreads];
  std::int32_t readers[kThreads];
};

// A block serves a KV row. Its teams take the tokens in turn, kBatch at a time.
DSV4_KERNEL(kThreads)
void sum_kv_terms_kernel(const Problem problem, const Chunk chunk, float* d_kv) {
  auto& shared = shared_memory<Shared>();
  const int row = block_x();
  const int team = thread_index() / kRowThreads;
  const int vector = thread_index() % kRowThreads;
  const auto term = [&](int token, int head_block, int slot) {
    const Index list = Index{token} * chunk.head_blocks + head_block;
    return load_packed(chunk.terms + (list * problem.width + slot) * kChannels + vector * kVector);
  };

  Floats sum{};
  for (int first = 0; first < chunk.count; first += kThreads) {
    const int mine = first + thread_index();
    shared.readers[thread_index()] = mine < chunk.count ? chunk.readers[Index{row} * chunk.count + mine] : 0;
    sync_block();
    for (int batch = team * kBatch; batch < kThreads; batch += kTeams * kBatch) {
      const std::int32_t* const readers = shared.readers + batch;
      std::int32_t any = 0;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        any |= readers[i];
      }
      for (int head_block = 0; any != 0 && head_block < chunk.head_blocks; ++head_block) {
        Packed terms[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const bool once = readers[i] / kReader == 1;
          terms[i] = once ? term(first + batch + i, head_block, readers[i] - kReader) : Packed{};
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          add_scaled(sum, 1, unpack(terms[i]));
        }
        // The model never lists a row twice, so this may be slow.
        for (int i = 0; any >= 2 * kReader && i < kBatch; ++i) {
          for (int slot = 0; readers[i] >= 2 * kReader && slot < problem.width; ++slot) {
            if (problem.row_in(chunk.first + first + batch + i, slot) == row) {
              add_scaled(sum, 1, unpack(term(first + batch + i, head_block, slot)));
            }
          }
        }
      }
    }
    sync_block();
  }

  shared.sums[team][vector] = sum;
  sync_block();
  if (const int column = thread_index() * kVector; column < problem.stride) {
    float* const target = d_kv + Index{row} * problem.stride + column;
    Floats total = chunk.first == 0 ? Floats{} : load(target);
    for (int other = 0; column < kChannels && other < kTeams; ++other) {
      add_scaled(total, 1, shared.sums[other][vector]);
    }
    store(target, total);
  }
}

}  // namespace dsv4::attention::kv_sum

void dsv4::attention::sum_kv_terms(Stream stream, const Problem& problem, const Chunk& chunk, float* d_kv) {
  using namespace kv_sum;
  const Index readers = Index{problem.rows} * chunk.count;
  launch<clear_readers_kernel, kThreads>(stream, {ceil_div(readers, kThreads * 4)}, chunk.readers, readers);
  launch<find_readers_kernel, kThreads>(stream, {chunk.count}, problem, chunk);
  launch<sum_kv_terms_kernel, kThreads, Shared>(stream, {problem.rows}, problem, chunk, d_kv);
}
