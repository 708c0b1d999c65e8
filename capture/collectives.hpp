#pragma once

#include <string_view>

namespace inlane {

// Whether a kernel's symbol marks it as communication between GPUs. Such kernels often reach their peers
// through tables in device memory, so their arguments alone would not give them away.
bool is_collective(std::string_view kernel_name);

}  // namespace inlane
