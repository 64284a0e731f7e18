#include "cli/json_output.hpp"

#include <charconv>
#include <nlohmann/json.hpp>

#include "cli/console.hpp"

namespace pestle::cli {

void append_json(std::string& out, std::string_view text) {
  out += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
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

JsonText::JsonText(double value) : text_(nlohmann::json(value).dump()) {}

JsonText JsonText::array(const std::vector<JsonText>& items) {
  JsonText array;
  for (const JsonText& item : items) {
    if (!array.text_.empty()) array.text_ += ',';
    array.text_ += item.text_;
  }
  array.text_ = '[' + array.text_ + ']';
  return array;
}

JsonText JsonText::object(const std::vector<Field>& fields) {
  JsonText object;
  for (const auto& [key, value] : fields) {
    if (!object.text_.empty()) object.text_ += ',';
    append_json(object.text_, key);
    object.text_ += ':' + value.text_;
  }
  object.text_ = '{' + object.text_ + '}';
  return object;
}

void print_json(const std::vector<JsonText::Field>& fields) { print(JsonText::object(fields).text() + '\n'); }

}  // namespace pestle::cli
