// Hooks that load code, and that hand out its kernels. They note what its PTX shows.
#pragma once

#include <algorithm>
#include <span>

#include "plugin/driver/driver.hpp"
#include "plugin/driver/next.hpp"
#include "plugin/state/process.hpp"

namespace inlane {

void note_image(const void* module, const void* image) noexcept;
void note_image_file(const void* module, const char* path) noexcept;
void note_part_of_code(const void* part, const void* whole) noexcept;

// The program may free the image once the call returns, so it cannot be read later.
template <class Code, class... Options>
CUresult load_code(Next<Code*, const void*, Options...> next, Code* code, const void* image,
                   Options... options) {
  const CUresult status = next(code, image, options...);
  if (status == CUDA_SUCCESS) {
    note_image(*code, image);
  }
  return status;
}

template <class Code, class... Options>
CUresult load_code_file(Next<Code*, const char*, Options...> next, Code* code, const char* path,
                        Options... options) {
  const CUresult status = next(code, path, options...);
  if (status == CUDA_SUCCESS) {
    note_image_file(*code, path);
  }
  return status;
}

template <class Part, class Whole, class... Name>
CUresult get_part_of_code(Next<Part*, Whole, Name...> next, Part* part, Whole whole, Name... name) {
  const CUresult status = next(part, whole, name...);
  if (status == CUDA_SUCCESS) {
    note_part_of_code(*part, whole);
  }
  return status;
}

// The count may exceed the number of parts, and the driver then leaves the other entries as they were.
template <class Part, class Whole>
CUresult list_parts_of_code(Next<Part*, unsigned, Whole> next, Part* parts, unsigned count, Whole whole) {
  const CUresult status = next(parts, count, whole);
  if (status == CUDA_SUCCESS) {
    guarded([&] {
      for (Part part : std::span(parts, std::min(count, driver::kernel_count(whole)))) {
        note_part_of_code(part, whole);
      }
    });
  }
  return status;
}

}  // namespace inlane
