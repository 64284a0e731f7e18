#include "cli/json_reader.hpp"

#include <simdjson.h>

#include <algorithm>
#include <limits>

#include "base/error.hpp"

namespace pestle::cli {

class JsonReader::Parser {
 public:
  template <class T>
  T parse(std::string_view json, std::string_view expected) {
    padded_.reserve(json.size() + simdjson::SIMDJSON_PADDING);
    padded_ = json;
    T value;
    const simdjson::error_code error = parser_.parse(padded_).get(value);
    if (error == simdjson::STRING_ERROR) fail("a string has a bad escape, or half of a surrogate pair");
    if (error != simdjson::SUCCESS) fail("expected {} ({})", expected, simdjson::error_message(error));
    return value;
  }

 private:
  simdjson::dom::parser parser_;
  std::string padded_;
};

JsonReader::JsonReader() : parser_(std::make_unique<Parser>()) {}

JsonReader::~JsonReader() = default;

std::string_view JsonReader::text(std::string_view json) {
  if (json.starts_with('{')) fail("expected one JSON string, not an object; `jq .text` picks out a field");
  // Parsing a long array would take many times its size.
  if (json.substr(std::min(json.find_first_not_of(" \t"), json.size())).starts_with('['))
    fail("expected one JSON string, not an array");
  return parser_->parse<std::string_view>(json, "one JSON string, such as \"some text\"");
}

std::vector<TokenId> JsonReader::ids(std::string_view json) {
  const auto array = parser_->parse<simdjson::dom::array>(json, "one JSON array of ids, such as [5, 6, 7]");
  std::vector<TokenId> values;
  for (const simdjson::dom::element item : array) {
    std::int64_t id = 0;
    if (item.get(id) != simdjson::SUCCESS || id < 0 || id > std::numeric_limits<TokenId>::max()) {
      fail("item {} is not a token id, a whole number from 0 up", values.size() + 1);
    }
    values.push_back(static_cast<TokenId>(id));
  }
  return values;
}

}  // namespace pestle::cli
