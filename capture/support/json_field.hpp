// A JSON value that knows its place in the file, so that every complaint can name it.
#pragma once

#include <algorithm>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "capture/support/error.hpp"
#include "capture/support/format.hpp"

namespace inlane {

// Well above what child graphs at their own limit need.
inline void require_shallow(int depth) {
  constexpr int kDeepest = 512;
  if (depth > kDeepest) {
    throw InputError(fmt::format("its JSON nests more than {} deep", kDeepest));
  }
}

// `what` is such as "a settings file". Throws InputError.
template <class Parse>
nlohmann::json explaining_json_errors(std::string_view text, const std::string& what, Parse parse) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) {
    throw InputError("the file is empty");
  }
  try {
    return parse();
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > text.size()) {
      throw InputError("the file is truncated: its JSON ends early");
    }
    if (error.byte <= 2) {
      throw InputError(fmt::format("not {}: it does not start like JSON in UTF-8", what));
    }
    const auto line = 1 + std::ranges::count(text.substr(0, error.byte - 1), '\n');
    throw InputError(fmt::format("not {}: invalid JSON on line {}, at byte {}", what, line, error.byte));
  } catch (const nlohmann::json::out_of_range&) {
    throw InputError(fmt::format("not {}: it holds a number that is too large", what));
  }
}

inline nlohmann::json parse_json(std::string_view text, const std::string& what) {
  // The parser's own hook takes quadratic time over long lists, so the depth is checked beforehand.
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); i += quoted && text[i] == '\\' ? 2U : 1U) {
    quoted = quoted != (text[i] == '"');
    if (!quoted && (text[i] == '[' || text[i] == '{')) {
      require_shallow(++depth);
    } else if (!quoted && (text[i] == ']' || text[i] == '}')) {
      depth = std::max(depth - 1, 0);
    }
  }
  return explaining_json_errors(
      text, what, [&] { return nlohmann::json::parse(text, nullptr, true, /*ignore_comments=*/true); });
}

class JsonField {
 public:
  explicit JsonField(const nlohmann::json& value, std::string path = "")
      : value_(&value), path_(std::move(path)) {}

  [[noreturn]] void reject(const std::string& problem) const { throw InputError(path_ + " " + problem); }

  [[nodiscard]] bool is_object() const { return value_->is_object(); }
  [[nodiscard]] bool is_list() const { return value_->is_array(); }

  // A key that is null counts as absent.
  [[nodiscard]] std::optional<JsonField> find(const std::string& key) const {
    expect(is_object(), "an object");
    const auto found = value_->find(key);
    if (found == value_->end() || found->is_null()) {
      return std::nullopt;
    }
    return JsonField(*found, path_to(key));
  }

  [[nodiscard]] JsonField at(const std::string& key) const {
    std::optional<JsonField> field = find(key);
    if (!field) {
      throw InputError(path_to(key) + " is missing");
    }
    return *std::move(field);
  }

  template <class T>
  [[nodiscard]] T as() const {
    if constexpr (std::same_as<T, bool>) {
      expect(value_->is_boolean(), "true or false");
    } else if constexpr (std::integral<T>) {
      const bool fits = value_->is_number_unsigned()
                            ? std::in_range<T>(value_->get<std::uint64_t>())
                            : value_->is_number_integer() && std::in_range<T>(value_->get<std::int64_t>());
      if (!fits) {
        reject(fmt::format("must be a whole number from {} to {}", std::numeric_limits<T>::min(),
                           std::numeric_limits<T>::max()));
      }
    } else {
      expect(value_->is_string(), "a string");
    }
    return value_->get<T>();
  }

  // Leaves `target` alone if the key is absent.
  template <class T>
  void read(const std::string& key, T& target) const {
    if (const auto field = find(key)) {
      target = field->as<T>();
    }
  }

  template <class T>
  void read(const std::string& key, std::optional<T>& target) const {
    if (const auto field = find(key)) {
      target = field->as<T>();
    }
  }

  template <class Visit>
  void for_each(Visit visit) const {
    expect(is_list(), "a list");
    for (std::size_t i = 0; i < value_->size(); ++i) {
      visit(JsonField((*value_)[i], path_ + "[" + std::to_string(i) + "]"));
    }
  }

  // Visits the items of the list under `key`, if there is one.
  template <class Visit>
  void for_each(const std::string& key, Visit visit) const {
    if (const auto list = find(key)) {
      list->for_each(visit);
    }
  }

  template <class Visit>
  void for_each_member(Visit visit) const {
    expect(is_object(), "an object");
    for (const auto& member : value_->items()) {
      visit(member.key(), JsonField(member.value(), path_to(member.key())));
    }
  }

 private:
  [[nodiscard]] std::string path_to(const std::string& key) const {
    return path_.empty() ? key : path_ + "." + key;
  }

  void expect(bool holds, const char* what) const {
    if (!holds) {
      reject(std::string("must be ") + what);
    }
  }

  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace inlane
