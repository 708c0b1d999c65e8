#include "capture/text.hpp"

#include <algorithm>

namespace inlane {

std::vector<std::string> split_list(std::string_view list) {
  constexpr std::string_view kBlanks = " \t\r\n";
  std::vector<std::string> items;
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), item.size() + 1));
    if (const auto first = item.find_first_not_of(kBlanks); first != std::string_view::npos) {
      items.emplace_back(item.substr(first, item.find_last_not_of(kBlanks) - first + 1));
    }
  }
  return items;
}

std::string printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < ' ' || character == '\x7f') {
      result += {'\\', 'x', kHex[byte / kHex.size()], kHex[byte % kHex.size()]};
    } else {
      result += character;
    }
  }
  return result;
}

}  // namespace inlane
