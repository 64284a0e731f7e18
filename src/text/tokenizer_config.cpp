#include "text/tokenizer_config.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.hpp"
#include "formats/paths.hpp"

namespace pestle::text {
namespace {

/// The offset of the brace that closes the object which opens at `open`, or `npos`.
std::size_t find_object_end(std::string_view json, std::size_t open) {
  std::size_t depth = 0;
  for (std::size_t at = open; at < json.size(); ++at) {
    if (json[at] == '"') {
      for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
    } else if (json[at] == '{') {
      ++depth;
    } else if (json[at] == '}' && --depth == 0) {
      return at;
    }
  }
  return std::string_view::npos;
}

/// Empties `added_tokens_decoder`, if it is there, but for its line ends, which errors count.
void drop_added_tokens(std::string& json) {
  constexpr std::string_view key = R"("added_tokens_decoder")";
  const std::size_t key_at = json.find(key);
  if (key_at == std::string::npos) return;
  const std::size_t open = json.find_first_not_of(": \t\r\n", key_at + key.size());
  if (open == std::string::npos || json[open] != '{') return;
  const std::size_t close = find_object_end(json, open);
  if (close == std::string::npos) return;
  const std::string_view entries = std::string_view(json).substr(open + 1, close - open - 1);
  json.replace(open + 1, entries.size(), static_cast<std::size_t>(std::ranges::count(entries, '\n')), '\n');
}

}  // namespace

Json read_tokenizer_settings(const std::filesystem::path& file) {
  if (!is_listed(file)) return Json::object();
  std::string json = read_json_text(file);
  drop_added_tokens(json);
  Json settings = parse_json(json, file.string());
  if (!settings.is_object())
    fail("{}: expected a JSON object, found {}", file.string(), settings.type_name());
  return settings;
}

}  // namespace pestle::text
