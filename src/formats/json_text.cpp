#include "formats/json_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/utf8.hpp"

namespace pestle {
namespace {

void append_escaped(std::string& out, std::string_view valid_text) {
  for (const char byte : valid_text) {
    switch (byte) {
      case '"': out += "\\\""; break;
      case '\\': out += "\\\\"; break;
      case '\b': out += "\\b"; break;
      case '\f': out += "\\f"; break;
      case '\n': out += "\\n"; break;
      case '\r': out += "\\r"; break;
      case '\t': out += "\\t"; break;
      default:
        if (static_cast<unsigned char>(byte) < ' ') {
          out += fmt::format("\\u{:04x}", static_cast<int>(byte));
        } else {
          out += byte;
        }
    }
  }
}

}  // namespace

void append_json(std::string& out, std::string_view text) {
  out += '"';
  while (!text.empty()) {
    const std::size_t valid = std::min(utf8::find_invalid(text), text.size());
    append_escaped(out, text.substr(0, valid));
    if (valid == text.size()) break;
    utf8::append(out, U'\ufffd');
    text.remove_prefix(valid + 1);
  }
  out += '"';
}

void append_json(std::string& out, std::span<const TokenId> ids) {
  constexpr std::size_t longest_id = std::string_view(",-2147483648").size();
  const std::size_t start = out.size();
  out.resize(start + ids.size() * longest_id + 2);
  char* next = out.data() + start;
  *next++ = '[';
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (i > 0) *next++ = ',';
    next = std::to_chars(next, out.data() + out.size(), ids[i]).ptr;
  }
  *next++ = ']';
  out.resize(next - out.data());
}

void append_json(std::string& out, std::span<const float> values) {
  out += '[';
  for (const float& value : values) {
    if (&value != values.data()) out += ',';
    std::array<char, 32> buffer{};
    const std::string_view number(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
    out += std::isfinite(value) ? number : "null";
    if (number.find_first_not_of("-0123456789") == std::string_view::npos) out += ".0";
  }
  out += ']';
}

JsonText::JsonText(double value) : text_(std::isfinite(value) ? fmt::format("{}", value) : "null") {
  // Readers that tell integers from floats should see a float.
  if (text_.find_first_not_of("-0123456789") == std::string::npos) text_ += ".0";
}

JsonText JsonText::array(const std::vector<JsonText>& items) {
  JsonText array;
  array.text_ += '[';
  for (const JsonText& item : items) {
    if (array.text_.size() > 1) array.text_ += ',';
    array.text_ += item.text_;
  }
  array.text_ += ']';
  return array;
}

JsonText JsonText::object(const std::vector<Field>& fields) {
  JsonText object;
  object.text_ += '{';
  for (const auto& [key, value] : fields) {
    if (object.text_.size() > 1) object.text_ += ',';
    append_json(object.text_, key);
    object.text_ += ':';
    object.text_ += value.text_;
  }
  object.text_ += '}';
  return object;
}

}  // namespace pestle
