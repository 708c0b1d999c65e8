// fmt, in whichever form spdlog brings it.
#pragma once

#include <spdlog/fmt/fmt.h>
#if __has_include(<spdlog/fmt/ranges.h>)  // fmt::join is there from fmt 11 on
#include <spdlog/fmt/ranges.h>
#endif
