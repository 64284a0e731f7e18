#include "server/protocols/body_size.hpp"

#include <fmt/core.h>

#include "formats/json.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

void count_one(std::size_t& count, std::size_t limit, std::string_view what) {
  if (++count <= limit) return;
  throw Refusal(400, fmt::format("the request body has more than the limit of {} {}", limit, what),
                "too_many_values");
}

std::size_t closing_quote(std::string_view json, std::size_t opening) {
  std::size_t i = opening + 1;
  while (i < json.size() && json[i] != '"') i += json[i] == '\\' ? 2 : 1;
  return i;
}

}  // namespace

void require_few_values(std::string_view json) {
  std::size_t values = 0;
  std::size_t ids = 0;
  std::string open;  // The brackets around this place.
  bool holds_ids = false;
  char previous = ':';
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char byte = json[i];
    if (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t') continue;
    const bool starts_value =
        previous == ':' || (previous == '[' && byte != ']') || (previous == ',' && open.ends_with('['));
    if (starts_value && holds_ids && previous != ':' && byte >= '0' && byte <= '9') {
      count_one(ids, limits::token_ids, "token ids");
    } else if (starts_value) {
      count_one(values, limits::json_values, "JSON values");
    }
    if (byte == '"') {
      const std::size_t end = closing_quote(json, i);
      const std::string_view text = json.substr(i + 1, end - i - 1);
      if (open.size() == 1) holds_ids = text == "prompt" || text == "tokens" || text == "input";
      i = end;
    } else if (byte == '[' || byte == '{') {
      open += byte;
      if (open.size() > max_json_depth) return;  // The parser says so.
    } else if ((byte == ']' || byte == '}') && !open.empty()) {
      open.pop_back();
    }
    previous = byte;
  }
}

}  // namespace pestle::server
