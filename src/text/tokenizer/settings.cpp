#include "text/tokenizer/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "formats/paths.hpp"

namespace pestle::text {

namespace fs = std::filesystem;

Field read_if_present(const fs::path& path) {
  return is_listed(path) ? Field::read(path) : Field::parse("{}", path.string());
}

AddedToken read_added_token(const Field& field, bool special_by_default) {
  if (field.is_string()) {
    return {.content = std::string(field.string()),
            .special = special_by_default,
            .normalized = !special_by_default};
  }
  const bool special = field.flag("special", special_by_default);
  return {.content = std::string(field["content"].string()),
          .special = special,
          .normalized = field.flag("normalized", !special),
          .single_word = field.flag("single_word", false),
          .strips_left = field.flag("lstrip", false),
          .strips_right = field.flag("rstrip", false)};
}

void append_new(std::vector<AddedToken>& tokens, std::vector<AddedToken> more) {
  std::ranges::stable_sort(more, {}, &AddedToken::wanted_id);
  std::unordered_set<std::string> known;
  for (const AddedToken& token : tokens) known.insert(token.content);
  for (AddedToken& token : more) {
    if (known.insert(token.content).second) tokens.push_back(std::move(token));
  }
}

std::vector<AddedToken> configured_tokens(const Field& config) {
  std::vector<AddedToken> tokens;
  const std::optional<Field> listed = config.find("added_tokens_decoder");
  if (!listed) return tokens;
  for (const auto& [key, field] : listed->members()) {
    TokenId id = -1;
    const char* end = std::from_chars(key.data(), key.data() + key.size(), id).ptr;
    if (end != key.data() + key.size() || id < 0 || id > max_token_id) {
      field.reject(fmt::format("the key must be a token id from 0 to {}", max_token_id));
    }
    tokens.push_back(read_added_token(field));
    tokens.back().wanted_id = id;
  }
  return tokens;
}

}  // namespace pestle::text
