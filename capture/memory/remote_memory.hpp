// The address ranges that another GPU or process can reach. A kernel that is given one may wait on it.
#pragma once

#include <cstdint>
#include <map>
#include <set>

namespace inlane {

class AddressRanges {
 public:
  void add(std::uint64_t start, std::uint64_t size);
  [[nodiscard]] bool contains(std::uint64_t address) const;
  [[nodiscard]] bool empty() const { return ends_.empty(); }

 private:
  std::map<std::uint64_t, std::uint64_t> ends_;  // by start
};

class RemoteMemory {
 public:
  using Allocation = std::uint64_t;  // a handle of the virtual-memory API

  // A range opened from, or offered to, another process.
  void share_range(std::uint64_t start, std::uint64_t size) { mappings_[start] = {size, 0, true}; }
  // An allocation that was imported, exported or made for multicast, before or after it is mapped.
  void share(Allocation allocation);
  void map(std::uint64_t start, std::uint64_t size, Allocation allocation);
  // Forgets every range that starts in the given one.
  void unmap(std::uint64_t start, std::uint64_t size);
  // The handle may be used again; its mappings live on.
  void release(Allocation allocation);

  [[nodiscard]] AddressRanges ranges() const;

 private:
  struct Mapping {
    std::uint64_t size = 0;
    Allocation allocation = 0;
    bool shared = false;
  };
  std::map<std::uint64_t, Mapping> mappings_;        // by start
  std::multimap<Allocation, std::uint64_t> starts_;  // of the mappings of each live handle
  std::set<Allocation> shared_;
};

}  // namespace inlane
