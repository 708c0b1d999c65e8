// One byte that tells the hooks on a server's hot path whether they have anything to do. Otherwise they jump
// straight to the driver, and touch no other code or data of inlane's.
#pragma once

#include <atomic>
#include <cstdint>

namespace inlane::attention {

inline constexpr std::uint8_t kCapture = 1;   // one is open
inline constexpr std::uint8_t kSettings = 2;  // the checks are on, or eager work is followed
inline constexpr std::uint8_t kSummary = 4;   // its line is due at some launch
inline constexpr std::uint8_t kProof = 8;     // a stray waits for proof, or has a provisional one
inline constexpr std::uint8_t kRepairs = 16;  // some executable has been given nodes

inline constinit std::atomic<std::uint8_t> g_reasons = 0;

inline bool is_due(std::uint8_t reasons) noexcept {
  return (g_reasons.load(std::memory_order_relaxed) & reasons) != 0;
}

inline void set(std::uint8_t reasons, bool due) noexcept {
  if (due) {
    g_reasons |= reasons;
  } else {
    g_reasons &= static_cast<std::uint8_t>(~reasons);
  }
}

}  // namespace inlane::attention
