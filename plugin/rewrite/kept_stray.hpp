// A stray call, kept in a form from which a repair can make a node.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "plugin/driver/cuda.hpp"

namespace inlane {

// The code of a stray kernel. The program may unload it at any time, since it never put the kernel in a
// graph. Whichever comes first wins: a repair claims the code, which then stays loaded, or the program
// unloads it.
class StrayCode {
 public:
  StrayCode(CUmodule module, std::string kernel) : module_(module), kernel_(std::move(kernel)) {}

  [[nodiscard]] CUmodule module() const { return module_; }
  [[nodiscard]] const std::string& kernel() const { return kernel_; }

  // Each is false if the other came first.
  bool claim() { return become(State::kClaimed); }
  bool give_up() { return become(State::kUnloaded); }

  [[nodiscard]] bool is_claimed() const { return state_ == State::kClaimed; }
  [[nodiscard]] bool is_unloaded() const { return state_ == State::kUnloaded; }

 private:
  enum class State : std::uint8_t { kLoaded, kClaimed, kUnloaded };

  bool become(State wanted) {
    State found = State::kLoaded;
    return state_.compare_exchange_strong(found, wanted) || found == wanted;
  }

  CUmodule module_;
  std::string kernel_;
  std::atomic<State> state_ = State::kLoaded;
};

struct KeptStray {
  std::shared_ptr<CUgraph_st> holder;  // a private graph, in which the call is kept as `node`
  CUgraphNode node = nullptr;          // null if the stray has an obstacle
  std::shared_ptr<StrayCode> code{};   // of a kernel
};

}  // namespace inlane
