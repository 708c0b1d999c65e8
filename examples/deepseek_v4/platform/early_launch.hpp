// Programmatic launches on sm_90a, which hide the gap between two short kernels. Elsewhere they are plain.
//
//   launch_early        The kernel's blocks may start while the kernel before it in the stream still runs.
//   wait_for_previous   Such a kernel calls this before it touches memory. The one before has then ended.
//   let_next_start      Once all its blocks have called this or ended, a kernel lets such blocks start.
#pragma once

#include "platform/device.hpp"

namespace dsv4 {

#if defined(DSV4_WGMMA) && !defined(DSV4_CPU_LANES)

DSV4_DEVICE void wait_for_previous() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
DSV4_DEVICE void let_next_start() { asm volatile("griddepcontrol.launch_dependents;"); }

template <auto kKernel, int kThreads, class Shared = NoShared, class... Arguments>
void launch_early(Stream stream, Grid grid, Arguments... arguments) {
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  launch_with<kKernel, kThreads, Shared>(&early, stream, grid, arguments...);
}

#else

DSV4_DEVICE void wait_for_previous() {}
DSV4_DEVICE void let_next_start() {}

template <auto kKernel, int kThreads, class Shared = NoShared, class... Arguments>
void launch_early(Stream stream, Grid grid, Arguments... arguments) {
  launch<kKernel, kThreads, Shared>(stream, grid, arguments...);
}

#endif

}  // namespace dsv4
