// How recordings spell the values of small enumerations.
#pragma once

#include <array>
#include <string_view>

#include "capture/recording/recording.hpp"

namespace inlane {

template <class Enum>
inline constexpr std::nullptr_t kSpellings = nullptr;

template <>
inline constexpr auto kSpellings<Outcome> =
    std::array{"unchanged", "rewritten", "passed-through", "no-graph"};
template <>
inline constexpr auto kSpellings<Origin> = std::array{"capture", "dump", "trace"};
template <>
inline constexpr auto kSpellings<StreamKind> = std::array{"legacy", "per-thread", "other"};
template <>
inline constexpr auto kSpellings<Direction> = std::array{"unknown", "read", "write"};
template <>
inline constexpr auto kSpellings<Use> = std::array{"unknown", "none", "read", "write", "atomic"};
template <>
inline constexpr auto kSpellings<Evidence> =
    std::array{"none", "ptx", "cublas", "cublas-workspace", "schema"};
template <>
inline constexpr auto kSpellings<Trust> = std::array{"doubtful", "likely", "sure"};
template <>
inline constexpr auto kSpellings<BufferKind> = std::array{
    "unknown", "device", "stream-ordered", "reserved", "mapped", "tensor", "pinned", "pageable", "stack"};

template <class Enum>
std::string_view spelling(Enum value) {
  return kSpellings<Enum>.at(static_cast<std::size_t>(value));
}

}  // namespace inlane
