// Gives native frames their functions, files and lines. That is slow, so it is only done for findings.
#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "capture/finding.hpp"

namespace inlane {

class FrameNames {
 public:
  // Also drops the frames of the CUDA runtime and of nvcc's launch stubs.
  void name(Finding& finding);

 private:
  void look_up(const std::string& module, const std::vector<std::uint64_t>& offsets);

  std::mutex mutex_;
  std::map<std::pair<std::string, std::uint64_t>, std::vector<Frame>>
      known_;  // several, where calls were inlined
};

}  // namespace inlane
