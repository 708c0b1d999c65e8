// Reads the calling thread's Python stack.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "capture/graph/site.hpp"
#include "plugin/system/locked.hpp"

namespace inlane {

// Taking the GIL in a hook could deadlock, and Python's own functions for stacks need it. But while a thread
// is in a hook, its frames stay as they are and keep their code alive, so their fields are read directly.
class PythonStacks {
 public:
  // The stack is empty outside Python, and in a version of it whose layout is not known.
  Stack read();

 private:
  // A server's Triton launch lies some 20 frames below the model's code that forked its stream.
  static constexpr std::size_t kMostFrames = 32;

  // Another code object may come to lie at the same address, so all that a frame depends on is kept.
  // In Python 3.12, a serial number shows more cheaply that it is still the same one.
  struct Code {
    std::uint32_t serial = 0;
    bool is_hidden = false;
    std::unordered_map<int, const Frame*> frames{};  // by the instruction's offset
    std::string file{};
    std::string function{};
    std::string line_table{};
    int first_line = 0;
  };

  struct Known {
    std::unordered_map<const void*, Code> codes;
    std::set<Frame> frames;
    std::map<std::array<const Frame*, kMostFrames>, Stack> stacks;

    Code& code_at(const std::byte* object);
    // Returns null for a frame that is not worth showing.
    const Frame* frame_at(const std::byte* object, int offset);
  };

  Locked<Known> known_;
};

}  // namespace inlane
