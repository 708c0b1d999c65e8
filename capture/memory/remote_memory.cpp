#include "capture/memory/remote_memory.hpp"

#include <algorithm>
#include <iterator>

namespace inlane {

void AddressRanges::add(std::uint64_t start, std::uint64_t size) { ends_[start] = start + size; }

bool AddressRanges::contains(std::uint64_t address) const {
  const auto after = ends_.upper_bound(address);
  return after != ends_.begin() && address < std::prev(after)->second;
}

void RemoteMemory::share(Allocation allocation) {
  shared_.insert(allocation);
  for (auto [entry, end] = starts_.equal_range(allocation); entry != end; ++entry) {
    const auto mapping = mappings_.find(entry->second);
    if (mapping != mappings_.end() && mapping->second.allocation == allocation) {
      mapping->second.shared = true;
    }
  }
}

void RemoteMemory::map(std::uint64_t start, std::uint64_t size, Allocation allocation) {
  mappings_[start] = {size, allocation, shared_.contains(allocation)};
  const auto [first, last] = starts_.equal_range(allocation);
  if (std::none_of(first, last, [&](const auto& entry) { return entry.second == start; })) {
    starts_.emplace(allocation, start);
  }
}

void RemoteMemory::unmap(std::uint64_t start, std::uint64_t size) {
  mappings_.erase(mappings_.lower_bound(start), mappings_.lower_bound(start + size));
}

void RemoteMemory::release(Allocation allocation) {
  shared_.erase(allocation);
  starts_.erase(allocation);
}

AddressRanges RemoteMemory::ranges() const {
  AddressRanges result;
  for (const auto& [start, mapping] : mappings_) {
    if (mapping.shared) {
      result.add(start, mapping.size);
    }
  }
  return result;
}

}  // namespace inlane
