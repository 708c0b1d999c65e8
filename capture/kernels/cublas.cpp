#include "capture/kernels/cublas.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>
#include <utility>

namespace inlane::cublas {
namespace {

// By cudaDataType. Elements of less than a byte have 0.
constexpr std::array<std::uint8_t, 30> kElementBytes = {4, 8, 2, 1, 8, 16, 4, 2, 1, 2, 4,  8, 4,  8, 2,
                                                        4, 0, 0, 0, 0, 2,  4, 2, 4, 8, 16, 8, 16, 1, 1};

}  // namespace

std::uint64_t extent_of(const Matrices& matrices) {
  using Dimension = std::pair<std::int64_t, std::int64_t>;  // a stride and a count
  std::array dimensions = {Dimension(1, matrices.rows), Dimension(matrices.column_stride, matrices.columns),
                           Dimension(matrices.stride, matrices.count)};
  std::ranges::sort(dimensions);
  std::uint64_t elements = 1;
  for (const auto& [stride, count] : dimensions) {
    const bool adds_elements = count != 1 && stride != 0;
    if (count <= 0 || (adds_elements && std::cmp_not_equal(stride, elements))) {
      return 0;
    }
    elements *= adds_elements ? static_cast<std::uint64_t>(count) : 1;
  }
  const auto type = static_cast<std::size_t>(matrices.type);
  return type < kElementBytes.size() ? elements * kElementBytes.at(type) : 0;
}

// An earlier kernel may be given an output and not write it, as the first of a split-K product is. So only
// the last one that has it counts as its writer. That hides no race and adds none: the program cannot put a
// wait or a record between two kernels of one call, so any other node is ordered with all of them or none.
void explain(const Product& product, std::span<const std::span<Touch>> kernels) {
  const auto workspace = reinterpret_cast<std::uint64_t>(product.workspace.start);
  std::set<const Operand*> written_later;
  for (const std::span<Touch> kernel : std::views::reverse(kernels)) {
    std::set<const Operand*> written;
    for (auto& [access, block] : kernel) {
      const Operand* operand = operand_at(product.operands, access.address);
      if (operand != nullptr && !written_later.contains(operand)) {
        take_use(access, *operand, Evidence::kCublas);
        if (access.trusted() && access.known_use() == Use::kWrite) {
          written.insert(operand);
        }
      } else if (operand == nullptr && access.address - workspace < product.workspace.size) {
        take_use(access, {.use = Use::kWrite}, Evidence::kCublasWorkspace);
      }
    }
    written_later.merge(written);
  }
}

}  // namespace inlane::cublas
