// The memory that a node or a launch touches.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace inlane {

enum class BufferKind : std::uint8_t {
  kUnknown,
  kDevice,
  kStreamOrdered,
  kReserved,  // addresses of the virtual-memory API
  kMapped,    // a part of them that has memory behind it
  kTensor,    // a block of PyTorch's allocator, inside one of the above
  kPinned,
  kPageable,
  kStack,
};

struct Buffer {
  BufferKind kind = BufferKind::kUnknown;
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::uint64_t generation = 0;  // counts the process's allocations, since addresses are used again
  bool pooled = false;           // in a graph's own pool, where it is normal to be freed before a launch
  [[nodiscard]] bool unpinned() const { return kind == BufferKind::kPageable || kind == BufferKind::kStack; }
  bool operator==(const Buffer&) const = default;
};

enum class Direction : std::uint8_t { kUnknown, kRead, kWrite };

// Whether a word of a kernel's arguments really is a pointer.
enum class Trust : std::uint8_t {
  kDoubtful,  // in a struct with uninitialised bytes, which often hold the pointers of earlier launches
  kLikely,    // in a struct with no sign of that
  kSure,
};

// What a kernel was seen to do with a pointer. Repairs must be the same whether or not the checks are on, so
// they only go by what the PTX shows, which is always read.
enum class Use : std::uint8_t {
  kUnknown,
  kNone,  // it is never followed, or it is no pointer at all
  kRead,
  kWrite,   // it may also read
  kAtomic,  // every access is an atomic update
};

// Where a Use was learnt.
enum class Evidence : std::uint8_t {
  kNone,
  kPtx,
  kCublas,           // it is an operand of the cuBLAS call that launched the kernel
  kCublasWorkspace,  // it lies in that call's workspace, which holds nothing of use after the call
  kSchema,           // it is a tensor of the PyTorch operator that launched the kernel
};

struct Access {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;  // 0 if only the address is known, as with every kernel
  Direction direction = Direction::kUnknown;
  Trust trust = Trust::kSure;
  bool exact = false;    // this very address is touched in this direction; a pointer's type only allows it
  bool scratch = false;  // by the user's word
  std::optional<std::uint32_t> argument{};
  Buffer buffer{};
  Use use = Use::kUnknown;
  Evidence evidence = Evidence::kNone;
  bool in_place = false;  // the PTX shows that what it leaves there may depend on what was there
  // How many bytes the Use is known to cover, with no gap. It only serves the checks.
  std::uint64_t extent = 0;

  [[nodiscard]] std::uint64_t end() const { return address + std::max<std::uint64_t>(bytes, 1); }
  [[nodiscard]] std::uint64_t end_of_use() const { return std::max(end(), address + extent); }
  [[nodiscard]] bool trusted() const { return trust != Trust::kDoubtful; }
  [[nodiscard]] bool reads() const { return trusted() && direction == Direction::kRead; }
  [[nodiscard]] bool writes() const { return trusted() && direction == Direction::kWrite; }
  // These two can only speak against a repair. A declared write may still be an update in place.
  [[nodiscard]] bool shows_write() const {
    return writes() ||
           (trusted() && !exact && evidence == Evidence::kPtx && (use == Use::kWrite || use == Use::kAtomic));
  }
  [[nodiscard]] bool overwrites() const { return writes() && !in_place; }
  // The user's word comes first, then the kernel's code or its call, and then the types of its parameters.
  [[nodiscard]] Use known_use() const { return use != Use::kUnknown && !exact ? use : use_by_direction(); }
  // A schema may forget to mark a write, since PyTorch does not check it outside compiled code. So nothing
  // that could change a program's result takes a schema's word for a read.
  [[nodiscard]] Use cautious_use() const {
    return evidence == Evidence::kSchema && use == Use::kRead ? use_by_direction() : known_use();
  }
  [[nodiscard]] Use use_by_direction() const {
    if (reads()) {
      return Use::kRead;
    }
    return writes() ? Use::kWrite : Use::kUnknown;
  }
  // Two pointers into one buffer may well be disjoint slices, so they do not count.
  [[nodiscard]] bool overlaps(const Access& other) const {
    return address < other.end() && other.address < end();
  }
  bool operator==(const Access&) const = default;
};

}  // namespace inlane
