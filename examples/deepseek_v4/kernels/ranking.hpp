// A score and an index as one integer, which is larger for the better score, and then for the lower index.
#pragma once

#include "platform/device.hpp"

namespace dsv4 {

using Rank = std::uint64_t;

// Below the rank of every score.
constexpr Rank kNoRank = 0;

// The upper half of a rank, which is larger for the better score.
DSV4_DEVICE std::uint32_t key_of(float score) {
  const std::uint32_t bits = score == 0 ? 0 : as_bits(score);  // -0 ties with +0.
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

DSV4_DEVICE Rank rank_of(std::uint32_t key, int index) {
  return Rank{key} << 32 | ~static_cast<std::uint32_t>(index);
}
DSV4_DEVICE Rank rank_of(float score, int index) { return rank_of(key_of(score), index); }

// -1 and -infinity for kNoRank.
DSV4_DEVICE int index_of(Rank rank) { return static_cast<int>(~static_cast<std::uint32_t>(rank)); }

DSV4_DEVICE float score_of(Rank rank) {
  const auto ordered = static_cast<std::uint32_t>(rank >> 32);
  return rank == kNoRank ? -kInfinity : as_float(ordered >> 31 != 0 ? ordered & 0x7FFFFFFFU : ~ordered);
}

DSV4_DEVICE Rank shuffle_rank(Rank rank, int mask) {
  const Rank high = shuffle_xor(static_cast<std::uint32_t>(rank >> 32), mask);
  return high << 32 | shuffle_xor(static_cast<std::uint32_t>(rank), mask);
}

DSV4_DEVICE Rank better(Rank a, Rank b) { return a > b ? a : b; }

}  // namespace dsv4
