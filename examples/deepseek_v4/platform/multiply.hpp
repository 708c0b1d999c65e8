// multiply_add<kDepth>(product, a, b) adds the sum over k < kDepth of a(i, k) * b(j, k) to product(i, j).
// The whole group calls it, and it has finished reading the tiles when it returns.
#pragma once

#include "platform/tiles.hpp"

#if defined(DSV4_WGMMA)
#include "platform/multiply_wgmma.hpp"
#elif defined(__HIP__) || defined(DSV4_CPU_LANES)
#include "platform/multiply_mfma.hpp"
#else
#include "platform/multiply_mma.hpp"
#endif
