#include "capture/collectives.hpp"

#include <algorithm>
#include <array>
#include <string>

namespace inlane {

bool is_collective(std::string_view kernel_name) {
  // In lower case and without underscores. A false match only makes a rewrite more cautious.
  static constexpr std::array kMarks = {
      "nccl",      "msccl",     "nvshmem",       "deepep",   "symmetricmemory",
      "allreduce", "allgather", "reducescatter", "alltoall", "crossdevice"};
  std::string folded;
  for (const char letter : kernel_name) {
    if (letter != '_') {
      folded += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
  }
  return std::ranges::any_of(kMarks,
                             [&](const char* mark) { return folded.find(mark) != std::string::npos; });
}

}  // namespace inlane
