#pragma once

#include <stdexcept>

namespace inlane {

// A file, setting or graph that inlane cannot accept. The message is one line that names the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace inlane
