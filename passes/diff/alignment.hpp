// A longest common subsequence, by Myers' method.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace inlane {

// Pairs of positions with equal items, rising in both. Past a thousand differences it settles on the best
// start so far and goes on from there, so the result may then be a little short.
std::vector<std::pair<std::size_t, std::size_t>> align(std::span<const std::uint64_t> a,
                                                       std::span<const std::uint64_t> b);

}  // namespace inlane
