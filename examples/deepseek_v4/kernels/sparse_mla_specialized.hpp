// Sparse MLA's forward pass with specialized warps, for sm_90a alone.
#pragma once

#include "kernels/sparse_mla_split.hpp"

namespace dsv4::attention {

struct SpecializedLayout : Layout<64, 64, 2> {
  static constexpr bool kSpecialized = true;
};

// A thread's share of the online softmax. The weights and `total` are relative to 2 to the power of `base`.
struct alignas(16) Softmax {
  float base[kLaneRows];
  float total[kLaneRows];
};

struct SpecializedShared {
  using Tiles = SpecializedLayout;

  Tile<Tiles::kHeads, kChannels> q;
  Tile<Tiles::kHeads, Tiles::kSlots> weights[Tiles::kStages];
  KvStages<Tiles> kv;
  // Each head's factor for the result so far, and in a job's last step the one for its final result.
  float shrink[Tiles::kStages][Tiles::kHeads];
  float normalize[Tiles::kStages][Tiles::kHeads];
  Softmax softmax[kGroupThreads];
};

void attend_specialized(Stream stream, const Problem& problem, const Results& results);

}  // namespace dsv4::attention
