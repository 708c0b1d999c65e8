// Under the checks, learns from cuBLAS's own calls what the kernels that they launch in a capture use.
#pragma once

namespace inlane {

// Has the modules that are loaded now call cuBLAS through inlane, from here on.
void watch_cublas();

}  // namespace inlane
