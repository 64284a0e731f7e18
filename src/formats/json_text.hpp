// Writing JSON straight to text, with neither a document tree nor the JSON library's header.
#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pestle/common.hpp"

namespace pestle {

/// Bytes that are not UTF-8, as a file's name may hold, become U+FFFD.
void append_json(std::string& out, std::string_view text);
void append_json(std::string& out, std::span<const TokenId> ids);
/// Each with the fewest digits that read back to the same float.
void append_json(std::string& out, std::span<const float> values);

/// A JSON value, held as its text.
class JsonText {
 public:
  using Field = std::pair<std::string_view, JsonText>;

  JsonText(std::nullopt_t /*null*/) : text_("null") {}
  JsonText(bool value) : text_(value ? "true" : "false") {}
  JsonText(std::integral auto value) : text_(std::to_string(value)) {}
  /// JSON has no infinity or NaN; they become null.
  JsonText(double value);
  JsonText(const char* text) { append_json(text_, text); }
  JsonText(std::string_view text) { append_json(text_, text); }
  JsonText(const std::string& text) { append_json(text_, text); }
  JsonText(const std::vector<TokenId>& ids) { append_json(text_, ids); }
  JsonText(std::span<const float> values) { append_json(text_, values); }
  template <class T>
  JsonText(const std::optional<T>& value) : JsonText(value ? JsonText(*value) : JsonText(std::nullopt)) {}

  /// `json` must be JSON already.
  static JsonText verbatim(std::string json) {
    JsonText value;
    value.text_ = std::move(json);
    return value;
  }
  static JsonText array(const std::vector<JsonText>& items);
  static JsonText object(const std::vector<Field>& fields);

  const std::string& text() const { return text_; }

 private:
  JsonText() = default;

  std::string text_;
};

}  // namespace pestle
