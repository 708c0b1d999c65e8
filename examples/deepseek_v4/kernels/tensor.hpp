// A view of a dense, row-major array on the device, and the launchers' checks of it.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "platform/types.hpp"

namespace dsv4 {

template <class Element, std::size_t kRank>
struct Tensor {
  Element* data;
  std::array<Index, kRank> shape;
  const char* name = "a tensor";  // For error messages.
};

template <class Element, std::size_t kRank>
using Input = Tensor<const Element, kRank>;

template <class Element, std::size_t kRank>
using OptionalInput = std::optional<Input<Element, kRank>>;

template <std::size_t kRank>
std::string shape_text(const std::array<Index, kRank>& shape) {
  std::string text = "[";
  for (std::size_t axis = 0; axis < kRank; ++axis) {
    text += (axis == 0 ? "" : ", ") + std::to_string(shape[axis]);
  }
  return text + "]";
}

// The tensor's data, if it has this shape and can be read in vectors.
template <class Element, std::size_t kRank>
Element* checked(const Tensor<Element, kRank>& tensor, const std::array<Index, kRank>& shape) {
  if (tensor.shape != shape) {
    refuse(tensor.name, " has shape ", shape_text(tensor.shape), ", but must have shape ", shape_text(shape));
  }
  require(reinterpret_cast<std::uintptr_t>(tensor.data) % 16 == 0, tensor.name,
          " must start on a 16-byte boundary");
  return tensor.data;
}

template <class Element, std::size_t kRank>
Element* checked(const Tensor<Element, kRank>& tensor) {
  return checked(tensor, tensor.shape);
}

// Null for a tensor that is absent.
template <class Element, std::size_t kRank>
Element* checked(const std::optional<Tensor<Element, kRank>>& tensor, const std::array<Index, kRank>& shape) {
  return tensor ? checked(*tensor, shape) : nullptr;
}

// The size, if it is a positive multiple of `step` and at most `limit`.
inline int checked_size(const char* what, Index size, int step = 1, int limit = INT32_MAX) {
  require(size > 0, what, " is ", size, ", but must be positive");
  require(size % step == 0, what, " is ", size, ", but must be a multiple of ", step);
  require(size <= limit, what, " is ", size, ", but must be at most ", limit);
  return static_cast<int>(size);
}

}  // namespace dsv4
