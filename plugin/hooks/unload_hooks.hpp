// Hooks that unload code. What a repair needs stays loaded.
#pragma once

#include "plugin/driver/next.hpp"

namespace inlane {

CUresult unload_code(Next<CUmodule> next, CUmodule module);
CUresult unload_code(Next<CUlibrary> next, CUlibrary library);

}  // namespace inlane
