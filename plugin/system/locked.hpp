#pragma once

#include <mutex>

namespace inlane {

// A value that can only be reached under its lock. Make no driver call while holding it.
template <class T>
class Locked {
 public:
  template <class Use>
  auto with(Use use) {
    const std::scoped_lock lock(mutex_);
    return use(value_);
  }

 private:
  std::mutex mutex_;
  T value_;
};

}  // namespace inlane
