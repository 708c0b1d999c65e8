// Text that comes from users.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace inlane {

// The items of a comma-separated list, without surrounding blanks or empty items.
std::vector<std::string> split_list(std::string_view list);

// Escapes control characters, so that the text stays on one line and cannot drive a terminal.
std::string printable(std::string_view text);

}  // namespace inlane
