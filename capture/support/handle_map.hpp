// A hash map from driver handles that makes no allocation for each entry. Every instantiation builds several
// with an entry a node, and Boost only has such a map from 1.81 on.
#pragma once

#include <bit>
#include <cstdint>
#include <ranges>
#include <utility>
#include <vector>

namespace inlane {

// `Key` is a pointer, and never null.
template <class Key, class Value>
class HandleMap {
 public:
  using Entry = std::pair<Key, Value>;

  HandleMap() = default;
  explicit HandleMap(std::size_t size) { reserve(size); }

  void reserve(std::size_t size) {
    if (2 * size > slots_.size()) {
      entries_.reserve(size);
      slots_.assign(std::bit_ceil(2 * size), 0);
      for (std::uint32_t i = 0; i < entries_.size(); ++i) {
        if (entries_[i].first != nullptr) {
          slots_[slot_of(entries_[i].first)] = i + 1;
        }
      }
    }
  }

  // Returns false, and changes nothing, if the key is there already.
  bool emplace(Key key, Value value) {
    reserve(entries_.size() + 1);
    std::uint32_t& slot = slots_[slot_of(key)];
    if (slot != 0) {
      return false;
    }
    entries_.emplace_back(key, std::move(value));
    slot = static_cast<std::uint32_t>(entries_.size());
    return true;
  }

  // The entry stays without its key, so that searches still pass through its slot.
  bool erase(Key key) {
    const std::uint32_t number = number_of(key);
    if (number != 0) {
      entries_[number - 1] = {};
    }
    return number != 0;
  }

  [[nodiscard]] bool contains(Key key) const { return number_of(key) != 0; }

  // Returns null if the key is not there.
  [[nodiscard]] const Value* find(Key key) const {
    const std::uint32_t number = number_of(key);
    return number == 0 ? nullptr : &entries_[number - 1].second;
  }

  [[nodiscard]] const Value& at(Key key) const { return entries_.at(std::size_t{number_of(key)} - 1).second; }

  // Lists the entries in the order in which they were added.
  [[nodiscard]] auto entries() const {
    return entries_ | std::views::filter([](const Entry& entry) { return entry.first != nullptr; });
  }

 private:
  [[nodiscard]] std::uint32_t number_of(Key key) const {
    return slots_.empty() || key == nullptr ? 0 : slots_[slot_of(key)];
  }

  // The one that holds the key, or else the empty one that would.
  [[nodiscard]] std::size_t slot_of(Key key) const {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const std::size_t mask = slots_.size() - 1;
    std::size_t slot = (reinterpret_cast<std::uintptr_t>(key) * kGoldenRatio) >> std::countl_zero(mask);
    while (slots_[slot] != 0 && entries_[slots_[slot] - 1].first != key) {
      slot = (slot + 1) & mask;
    }
    return slot;
  }

  std::vector<Entry> entries_;
  std::vector<std::uint32_t> slots_;  // an entry's position plus one, or 0; at most half are in use
};

}  // namespace inlane
