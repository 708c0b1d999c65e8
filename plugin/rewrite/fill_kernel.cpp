#include "plugin/rewrite/fill_kernel.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "plugin/driver/driver.hpp"

namespace inlane {
namespace {

// Each thread takes aligned cells of 16 bytes, and writes those at a row's ends byte by byte. Rows start on
// whole elements, so the byte at any address is that of `pattern` at the address modulo 4.
constexpr const char* kFillPtx = R"(
.version 7.0
.target sm_52
.address_size 64

.visible .entry inlane_fill(.param .u64 start, .param .u64 pitch, .param .u64 row_bytes, .param .u32 rows,
                            .param .u32 pattern)
{
  .reg .u64 %start, %pitch, %length, %offset, %stride, %first, %end, %cell, %at, %stop;
  .reg .u32 %rows, %row, %row_stride, %pattern, %threads, %a, %b;
  .reg .pred %p;

  ld.param.u64 %start, [start];
  cvta.to.global.u64 %start, %start;
  ld.param.u64 %pitch, [pitch];
  ld.param.u64 %length, [row_bytes];
  ld.param.u32 %rows, [rows];
  ld.param.u32 %pattern, [pattern];
  mov.u32 %threads, %ntid.x;
  mov.u32 %a, %ctaid.x;
  mov.u32 %b, %tid.x;
  mad.lo.u32 %a, %a, %threads, %b;
  mul.wide.u32 %offset, %a, 16;
  mov.u32 %a, %nctaid.x;
  mul.lo.u32 %a, %a, %threads;
  mul.wide.u32 %stride, %a, 16;
  mov.u32 %row, %ctaid.y;
  mov.u32 %row_stride, %nctaid.y;
ROW:
  cvt.u64.u32 %first, %row;
  mad.lo.u64 %first, %first, %pitch, %start;
  add.u64 %end, %first, %length;
  and.b64 %cell, %first, -16;
  add.u64 %cell, %cell, %offset;
CELL:
  setp.ge.u64 %p, %cell, %end;
  @%p bra NEXT_ROW;
  max.u64 %at, %cell, %first;
  add.u64 %stop, %cell, 16;
  min.u64 %stop, %stop, %end;
  sub.u64 %stop, %stop, %at;
  setp.eq.u64 %p, %stop, 16;
  @%p st.global.v4.u32 [%cell], {%pattern, %pattern, %pattern, %pattern};
  @%p bra NEXT_CELL;
  add.u64 %stop, %stop, %at;
BYTE:
  .pragma "nounroll";
  cvt.u32.u64 %a, %at;
  and.b32 %a, %a, 3;
  shl.b32 %a, %a, 3;
  shr.u32 %b, %pattern, %a;
  st.global.u8 [%at], %b;
  add.u64 %at, %at, 1;
  setp.lt.u64 %p, %at, %stop;
  @%p bra BYTE;
NEXT_CELL:
  add.u64 %cell, %cell, %stride;
  bra CELL;
NEXT_ROW:
  add.u32 %row, %row, %row_stride;
  setp.lt.u32 %p, %row, %rows;
  @%p bra ROW;
  ret;
}
)";

CUkernel fill_kernel() {
  static constinit std::atomic<CUkernel> kernel = nullptr;
  if (kernel == nullptr) {
    kernel = driver::load_kernel(kFillPtx, "inlane_fill");  // two threads at once only load it twice
  }
  return kernel;
}

std::uint32_t pattern_of(const CUDA_MEMSET_NODE_PARAMS& params) {
  // NOLINTBEGIN(readability-magic-numbers)
  switch (params.elementSize) {
    case 1: return (params.value & 0xffU) * 0x01010101U;
    case 2: return (params.value & 0xffffU) * 0x00010001U;
    default: return params.value;
  }
  // NOLINTEND(readability-magic-numbers)
}

// Calls `use` with the parameters of a launch in the context, which is current meanwhile.
template <class Use>
auto with_launch(CUcontext context, const CUDA_MEMSET_NODE_PARAMS& params, Use use) {
  constexpr std::size_t kCellBytes = 16;
  constexpr std::size_t kMostThreads = 256;
  constexpr std::size_t kMostBlocks = 4096;
  const driver::ContextScope scope(context);
  std::uint64_t start = params.dst;
  std::uint64_t pitch = params.pitch;
  std::uint64_t row_bytes = params.width * params.elementSize;
  auto rows = static_cast<std::uint32_t>(params.height);
  std::uint32_t pattern = pattern_of(params);
  auto arguments = std::to_array<void*>({&start, &pitch, &row_bytes, &rows, &pattern});

  const std::size_t cells = (row_bytes + kCellBytes - 1) / kCellBytes;  // a row that straddles one more loops
  const std::size_t threads = std::clamp<std::size_t>(cells, 1, kMostThreads);
  CUDA_KERNEL_NODE_PARAMS_v2 launch{};
  launch.func = driver::function_of(fill_kernel());
  launch.gridDimX = static_cast<unsigned>(std::min((cells + threads - 1) / threads, kMostBlocks));
  launch.gridDimY = static_cast<unsigned>(std::min(params.height, kMostBlocks));
  launch.blockDimX = static_cast<unsigned>(threads);
  launch.gridDimZ = launch.blockDimY = launch.blockDimZ = 1;
  launch.kernelParams = arguments.data();
  return use(launch);
}

// A memset can reach another GPU's memory where a kernel cannot.
bool is_within_reach(const driver::PointerInfo& memory, CUcontext context) {
  return memory.memory_type == CU_MEMORYTYPE_HOST || memory.managed != 0 ||
         (memory.memory_type == CU_MEMORYTYPE_DEVICE && memory.device == driver::device_of(context));
}

}  // namespace

Fill::Fill(const Work& memset, CUcontext capture_context)
    : context(memset.stream ? capture_context : nullptr) {
  if (memset.attributes.contains(kRows)) {
    rows = static_cast<std::size_t>(memset.attributes.at(kRows));
    pitch = static_cast<std::size_t>(memset.attributes.at(kPitch));
    element_size = static_cast<std::size_t>(memset.attributes.at(kElementSize));
    bytes = memset.bytes;
  }
}

bool Fill::accepts(const CUDA_MEMSET_NODE_PARAMS& params) const {
  return params.height == rows &&
         (rows == 1 || (params.pitch == pitch && params.elementSize == element_size &&
                        params.width * element_size * rows == bytes));
}

CUgraphNode add_fill(CUgraph graph, Fill& fill, const CUDA_MEMSET_NODE_PARAMS& params) {
  const driver::PointerInfo memory = driver::pointer_info(params.dst);
  if (fill.context == nullptr) {
    fill.context = memory.context != nullptr ? memory.context : driver::current_context();
  }
  if (!is_within_reach(memory, fill.context)) {
    throw driver::Error("a memset writes memory that a kernel in its context cannot");
  }
  return with_launch(fill.context, params,
                     [&](const auto& launch) { return driver::add_kernel(graph, launch); });
}

bool set_fill(CUgraphExec executable, CUgraphNode node, const Fill& fill,
              const CUDA_MEMSET_NODE_PARAMS& params) {
  if (!is_within_reach(driver::pointer_info(params.dst), fill.context)) {
    return false;
  }
  with_launch(fill.context, params,
              [&](const auto& launch) { driver::set_kernel(executable, node, launch); });
  return true;
}

}  // namespace inlane
