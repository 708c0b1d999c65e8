#include "plugin/hooks/cublas_hooks.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <iterator>
#include <utility>

#include "capture/kernels/cublas.hpp"
#include "plugin/read/recent_nodes.hpp"
#include "plugin/state/process.hpp"
#include "plugin/system/imports.hpp"
#include "plugin/system/loader.hpp"

// The library builds without cuBLAS's headers. Its enumerations are ints here, and its handles are pointers.
namespace inlane::cublas {
namespace {

using Pointer = const void*;

enum DataType : std::uint8_t { kFloat = 0, kDouble = 1, kHalf = 2, kComplex = 4, kDoubleComplex = 5 };

// A call that has succeeded, and the kernels that it captured.
class EndedCall {
 public:
  EndedCall(Pointer function, std::span<const RecentNode> nodes) : function_(function) {
    std::ranges::copy_if(nodes, std::back_inserter(kernels_), &RecentNode::is_kernel);
  }

  [[nodiscard]] Pointer function() const { return function_; }
  // Kernels on several streams may share an output, and nothing tells how.
  [[nodiscard]] bool is_one_chain() const {
    return !kernels_.empty() &&
           std::ranges::adjacent_find(kernels_, std::not_equal_to(), &RecentNode::stream) == kernels_.end();
  }

  void computed(const Product& product) const {
    if (is_one_chain()) {
      edit_notes(kernels_, [&](std::span<NodeNote* const> notes) { explain(product, touches_in(notes)); });
    }
  }

 private:
  Pointer function_;
  std::vector<RecentNode> kernels_;
};

// A handle cannot be asked for its workspace, but PyTorch sets it before every call. Calls between captures
// are not seen, so this only holds until a capture begins or ends.
struct LastWorkspace {
  Pointer handle = nullptr;
  std::uint64_t capture_changes = 0;
  Workspace workspace{};
};

constinit thread_local LastWorkspace t_last_workspace;

Workspace workspace_of(Pointer handle) {
  const LastWorkspace& last = t_last_workspace;
  return last.handle == handle && last.capture_changes == process().captures.changes() ? last.workspace
                                                                                       : Workspace{};
}

// Each of the following takes the arguments of a call that has succeeded.

void set_workspace(const EndedCall& /*call*/, Pointer handle, Pointer start, std::size_t size) {
  t_last_workspace = {handle, process().captures.changes(), {start, size}};
}

// This puts a handle back on cuBLAS's own workspace.
void set_stream(const EndedCall& call, Pointer handle, Pointer /*stream*/) {
  if (handle == t_last_workspace.handle) {
    set_workspace(call, handle, nullptr, 0);
  }
}

void gemm_strided_ex(const EndedCall& call, Pointer handle, int op_a, int op_b, int m, int n, int k,
                     Pointer alpha, Pointer a, int a_type, int lda, std::int64_t a_stride, Pointer b,
                     int b_type, int ldb, std::int64_t b_stride, Pointer beta, Pointer c, int c_type, int ldc,
                     std::int64_t c_stride, int count, int /*compute_type*/, int /*algorithm*/) {
  const Matrices left{a_type, op_a == 0 ? m : k, op_a == 0 ? k : m, lda, count, a_stride};
  const Matrices right{b_type, op_b == 0 ? k : n, op_b == 0 ? n : k, ldb, count, b_stride};
  const Workspace workspace = workspace_of(handle);
  call.computed({{{a, Use::kRead, extent_of(left)},
                  {b, Use::kRead, extent_of(right)},
                  {c, Use::kWrite, extent_of({c_type, m, n, ldc, count, c_stride})},
                  {alpha},
                  {beta}},
                 workspace});
}

void sgemm_ex(const EndedCall& call, Pointer handle, int op_a, int op_b, int m, int n, int k, Pointer alpha,
              Pointer a, int a_type, int lda, Pointer b, int b_type, int ldb, Pointer beta, Pointer c,
              int c_type, int ldc) {
  gemm_strided_ex(call, handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta, c,
                  c_type, ldc, 0, 1, 0, 0);
}

void gemm_ex(const EndedCall& call, Pointer handle, int op_a, int op_b, int m, int n, int k, Pointer alpha,
             Pointer a, int a_type, int lda, Pointer b, int b_type, int ldb, Pointer beta, Pointer c,
             int c_type, int ldc, int /*compute_type*/, int /*algorithm*/) {
  sgemm_ex(call, handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc);
}

template <DataType Type>
void gemm(const EndedCall& call, Pointer handle, int op_a, int op_b, int m, int n, int k, Pointer alpha,
          Pointer a, int lda, Pointer b, int ldb, Pointer beta, Pointer c, int ldc) {
  sgemm_ex(call, handle, op_a, op_b, m, n, k, alpha, a, Type, lda, b, Type, ldb, beta, c, Type, ldc);
}

template <DataType Type>
void gemm_strided(const EndedCall& call, Pointer handle, int op_a, int op_b, int m, int n, int k,
                  Pointer alpha, Pointer a, int lda, std::int64_t a_stride, Pointer b, int ldb,
                  std::int64_t b_stride, Pointer beta, Pointer c, int ldc, std::int64_t c_stride, int count) {
  gemm_strided_ex(call, handle, op_a, op_b, m, n, k, alpha, a, Type, lda, a_stride, b, Type, ldb, b_stride,
                  beta, c, Type, ldc, c_stride, count, 0, 0);
}

// With x and y as matrices of one row, y is x times the transpose of op(A).
template <DataType Type>
void gemv(const EndedCall& call, Pointer handle, int op, int m, int n, Pointer alpha, Pointer a, int a_step,
          Pointer x, int x_step, Pointer beta, Pointer y, int y_step) {
  gemm<Type>(call, handle, 0, op == 0 ? 1 : 0, 1, op == 0 ? m : n, op == 0 ? n : m, alpha, x, x_step, a,
             a_step, beta, y, y_step);
}

enum class LayoutKey : std::uint8_t {
  kType = 0,
  kOrder = 1,
  kRows = 2,
  kColumns = 3,
  kLeadingDimension = 4,
  kBatchCount = 5,
  kBatchStride = 6,
  kPlaneOffset = 7,
  kBatchMode = 8,
};

enum class MatmulKey : std::uint8_t {
  kFillMode = 6,
  kEpilogue = 7,
  kBias = 8,
  kAux = 11,
  kScaleOfA = 17,
  kScaleOfB = 18,
  kScaleOfC = 19,
  kScaleOfD = 20,
  kMaximumOfD = 21,
  kScaleOfAux = 23,
  kMaximumOfAux = 24,
  kOutputScaleOfD = 36,
};

// One of cuBLASLt's opaque descriptors, and the function of the same library that reads it.
struct Descriptor {
  void* getter = nullptr;
  Pointer handle = nullptr;

  // An attribute that is newer than the library reads as 0.
  template <class T>
  [[nodiscard]] T get(auto key) const {
    using Getter = int (*)(Pointer, int, T*, std::size_t, std::size_t*);
    T value{};
    std::size_t written = 0;
    const int status =
        reinterpret_cast<Getter>(getter)(handle, static_cast<int>(key), &value, sizeof(T), &written);
    return status == 0 ? value : T{};
  }
};

Operand matrix_operand(Pointer pointer, Use use, const Descriptor& layout) {
  using enum LayoutKey;
  if (layout.get<int>(kBatchMode) != 0) {  // the pointer leads to a table of pointers
    return {};
  }
  const int order = layout.get<int>(kOrder);  // by columns, by rows, or from 2 on in tiles
  const bool is_plain = (order == 0 || order == 1) && layout.get<std::int64_t>(kPlaneOffset) == 0;
  const Matrices matrices{layout.get<int>(kType),
                          layout.get<std::int64_t>(order == 0 ? kRows : kColumns),
                          layout.get<std::int64_t>(order == 0 ? kColumns : kRows),
                          layout.get<std::int64_t>(kLeadingDimension),
                          layout.get<int>(kBatchCount),
                          layout.get<std::int64_t>(kBatchStride)};
  return {pointer, use, is_plain ? extent_of(matrices) : 0};
}

void add_attached_operands(const Descriptor& matmul, std::vector<Operand>& operands) {
  using enum MatmulKey;
  constexpr unsigned kAddsBias = 4;
  constexpr unsigned kGivesBiasGradient = 16U | 256U | 512U;
  constexpr unsigned kHasAux = 128;
  constexpr unsigned kIsBackward = 8U | 64U;
  const auto add = [&](MatmulKey key, Use use) { operands.push_back({matmul.get<Pointer>(key), use}); };
  const auto epilogue = matmul.get<unsigned>(kEpilogue);
  if ((epilogue & (kAddsBias | kGivesBiasGradient)) != 0) {
    add(kBias, (epilogue & kGivesBiasGradient) != 0 ? Use::kWrite : Use::kRead);
  }
  if ((epilogue & kHasAux) != 0) {
    add(kAux, (epilogue & kIsBackward) != 0 ? Use::kRead : Use::kWrite);
  }
  for (const MatmulKey key : {kScaleOfA, kScaleOfB, kScaleOfC, kScaleOfD, kScaleOfAux}) {
    add(key, Use::kRead);
  }
  for (const MatmulKey key : {kMaximumOfD, kMaximumOfAux, kOutputScaleOfD}) {
    add(key, Use::kWrite);
  }
}

void lt_matmul(const EndedCall& call, Pointer /*handle*/, Pointer matmul, Pointer alpha, Pointer a,
               Pointer a_layout, Pointer b, Pointer b_layout, Pointer beta, Pointer c, Pointer /*c_layout*/,
               Pointer d, Pointer d_layout, Pointer /*algorithm*/, Pointer workspace,
               std::size_t workspace_size, Pointer /*stream*/) {
  if (!call.is_one_chain()) {
    return;
  }
  void* of_layout = loader::symbol_beside("cublasLtMatrixLayoutGetAttribute", call.function());
  void* of_matmul = loader::symbol_beside("cublasLtMatmulDescGetAttribute", call.function());
  if (of_layout == nullptr || of_matmul == nullptr) {
    return;
  }
  // C gets no extent, since it is not read at all if beta is 0.
  std::vector<Operand> operands = {matrix_operand(a, Use::kRead, {of_layout, a_layout}),
                                   matrix_operand(b, Use::kRead, {of_layout, b_layout}),
                                   matrix_operand(d, Use::kWrite, {of_layout, d_layout}),
                                   {c},
                                   {alpha},
                                   {beta}};
  const Descriptor description{of_matmul, matmul};
  if (constexpr int kFull = 2; description.get<int>(MatmulKey::kFillMode) != kFull) {  // only a triangle
    std::ranges::for_each(operands, [](Operand& operand) { operand.extent = 0; });
  }
  add_attached_operands(description, operands);
  call.computed({std::move(operands), {workspace, workspace == nullptr ? 0 : workspace_size}});
}

template <auto Note>
struct Wrapped;

// A process may hold several versions of cuBLAS, so each function has several wrappers, one for each address.
template <class... Args, void (*Note)(const EndedCall&, Args...)>
struct Wrapped<Note> {
  static inline constinit std::array<std::atomic<void*>, 4> reals{};

  template <std::size_t Copy>
  static int wrapper(Args... args) {
    void* address = std::get<Copy>(reals);
    const auto real = reinterpret_cast<int (*)(Args...)>(address);
    if (!fast_path::is_barred(fast_path::kCapture)) {
      return real(args...);
    }
    const std::uint64_t before = recent_node_count();
    const int status = real(args...);
    if (status == 0) {
      guarded([&] { Note(EndedCall(address, nodes_since(before)), args...); });
    }
    return status;
  }

  static void* wrapper_of(void* real) {
    constexpr std::array kWrappers = {wrapper<0>, wrapper<1>, wrapper<2>, wrapper<3>};
    for (std::size_t i = 0; i < kWrappers.size(); ++i) {
      if (void* taken = nullptr; reals.at(i).compare_exchange_strong(taken, real) || taken == real) {
        return reinterpret_cast<void*>(kWrappers.at(i));
      }
    }
    return nullptr;
  }
};

constexpr std::array kImports = {
    Import{"cublasLtMatmul", Wrapped<lt_matmul>::wrapper_of},
    Import{"cublasGemmEx", Wrapped<gemm_ex>::wrapper_of},
    Import{"cublasSgemmEx", Wrapped<sgemm_ex>::wrapper_of},
    Import{"cublasGemmStridedBatchedEx", Wrapped<gemm_strided_ex>::wrapper_of},
    Import{"cublasHgemm", Wrapped<gemm<kHalf>>::wrapper_of},
    Import{"cublasSgemm_v2", Wrapped<gemm<kFloat>>::wrapper_of},
    Import{"cublasDgemm_v2", Wrapped<gemm<kDouble>>::wrapper_of},
    Import{"cublasCgemm_v2", Wrapped<gemm<kComplex>>::wrapper_of},
    Import{"cublasZgemm_v2", Wrapped<gemm<kDoubleComplex>>::wrapper_of},
    Import{"cublasHgemmStridedBatched", Wrapped<gemm_strided<kHalf>>::wrapper_of},
    Import{"cublasSgemmStridedBatched", Wrapped<gemm_strided<kFloat>>::wrapper_of},
    Import{"cublasDgemmStridedBatched", Wrapped<gemm_strided<kDouble>>::wrapper_of},
    Import{"cublasCgemmStridedBatched", Wrapped<gemm_strided<kComplex>>::wrapper_of},
    Import{"cublasZgemmStridedBatched", Wrapped<gemm_strided<kDoubleComplex>>::wrapper_of},
    Import{"cublasSgemv_v2", Wrapped<gemv<kFloat>>::wrapper_of},
    Import{"cublasDgemv_v2", Wrapped<gemv<kDouble>>::wrapper_of},
    Import{"cublasCgemv_v2", Wrapped<gemv<kComplex>>::wrapper_of},
    Import{"cublasZgemv_v2", Wrapped<gemv<kDoubleComplex>>::wrapper_of},
    Import{"cublasSetWorkspace_v2", Wrapped<set_workspace>::wrapper_of},
    Import{"cublasSetStream_v2", Wrapped<set_stream>::wrapper_of},
};

}  // namespace
}  // namespace inlane::cublas

namespace inlane {

void watch_cublas() { redirect_imports("libcublas", cublas::kImports); }

}  // namespace inlane
