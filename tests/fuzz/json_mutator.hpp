// Edits that leave JSON well-formed. Edits to its bytes seldom get past the parser.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace inlane::fuzz {

// Nothing if the text is not JSON.
std::optional<std::string> mutated_json(std::string_view text, unsigned seed);

}  // namespace inlane::fuzz
