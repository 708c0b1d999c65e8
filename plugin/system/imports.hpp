// Stands between the loaded modules and a library that they link, without exporting any of its symbols.
#pragma once

#include <span>
#include <string_view>

namespace inlane {

struct Import {
  std::string_view symbol;
  // Returns the function to call in place of `real`, or null. It runs under the loader's lock.
  void* (*wrapper_of)(void* real);
};

// Changes the PLT slots that the loader has bound to a library whose file name starts with `prefix`. A slot
// is only ever called, so look-ups and the addresses of functions stay as they are. A lazy slot that has
// never been called is left for the next time, and so are the calls among those libraries themselves.
// `imports` must last as long as the process, and always come with the same prefix.
void redirect_imports(std::string_view prefix, std::span<const Import> imports);

}  // namespace inlane
