#include "capture/kernels/kernel_name.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "capture/kernels/pytorch.hpp"
#include "capture/support/text.hpp"

namespace inlane {
namespace {

constexpr std::size_t kLongestName = 120;

// Where `wanted` stands outside all brackets. An opening bracket is outside itself.
std::vector<std::size_t> outermost(std::string_view text, char wanted) {
  std::vector<std::size_t> positions;
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (depth == 0 && text[i] == wanted) {
      positions.push_back(i);
    }
    depth += std::string_view("(<[{").find(text[i]) == std::string_view::npos ? 0 : 1;
    depth -= std::string_view(")>]}").find(text[i]) == std::string_view::npos ? 0 : 1;
  }
  return positions;
}

// Searches from the end, since a template's return type may hold expressions with unpaired angle brackets.
std::size_t start_of_parameters(std::string_view text) {
  int depth = 0;
  for (std::size_t i = text.ends_with(')') ? text.size() : 0; i-- > 0;) {
    depth += text[i] == ')' ? 1 : 0;
    if (text[i] == '(' && --depth == 0) {
      return i;
    }
  }
  return std::string_view::npos;
}

std::string full_name(const std::string& symbol) {
  std::string name = demangled(symbol);
  if (name == symbol && !name.ends_with(')')) {  // a trace has its names demangled already
    return name;
  }
  erase_all(name, "(anonymous namespace)::");
  name = name.substr(0, name.find(" [clone "));
  if (const std::size_t end = name.rfind(')'); end != std::string::npos) {
    name.erase(end + 1);  // a member function's qualifiers
  }
  name = name.substr(0, start_of_parameters(name));
  const std::vector<std::size_t> blanks = outermost(name, ' ');
  return blanks.empty() ? name : name.substr(blanks.back() + 1);
}

}  // namespace

std::string demangled(const std::string& symbol) {
  // Without the prefix, a kernel called "f" would come back as "float".
  const std::unique_ptr<char, void (*)(void*)> text(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr) : nullptr,
      std::free);
  return text ? text.get() : symbol;
}

std::string display_name(const std::string& symbol) {
  std::string name = full_name(symbol);
  pytorch::shorten_name(name);
  if (name.size() <= kLongestName) {
    return name;
  }
  constexpr unsigned kTopBits = 0xc0;
  constexpr unsigned kInsideCharacter = 0x80;
  std::size_t end = kLongestName;
  while (end > 0 && (static_cast<unsigned char>(name[end]) & kTopBits) == kInsideCharacter) {
    --end;
  }
  return name.substr(0, end) + "...";
}

std::string plain_name(const std::string& symbol) {
  const std::string name = full_name(symbol);
  return name.substr(0, name.find('<'));
}

std::optional<std::vector<std::string>> parameter_types(const std::string& symbol) {
  const std::string text = demangled(symbol);
  const std::size_t open = start_of_parameters(text);
  if (open == std::string::npos) {
    return std::nullopt;
  }
  const std::string list = text.substr(open + 1, text.size() - open - 2);
  std::vector<std::string> types;
  std::size_t start = 0;
  for (const std::size_t comma : outermost(list, ',')) {
    types.push_back(list.substr(start, comma - start));
    start = comma + 2;
  }
  if (start < list.size()) {
    types.push_back(list.substr(start));
  }
  return types;
}

}  // namespace inlane
