#include "text/tokenizer/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "formats/paths.hpp"

namespace pestle::text {

namespace fs = std::filesystem;

namespace {

struct UsualClass {
  std::string_view model_type;
  std::string_view name;
  /// Whether transformers distrusts the class that such a model's files name.
  bool overrules = false;
};

constexpr auto usual_classes = std::to_array<UsualClass>({
    {"bert", "Bert"},
    {"gemma3", "Gemma"},
    {"gemma3_text", "Gemma"},
    {"glm4_moe_lite", plain_tokenizer_class, true},
    {"gpt2", "GPT2"},
    {"granite", plain_tokenizer_class, true},
    {"granitemoehybrid", plain_tokenizer_class, true},
    {"ministral", plain_tokenizer_class, true},
    {"ministral3", plain_tokenizer_class, true},
    {"mistral", plain_tokenizer_class, true},
    {"mistral3", plain_tokenizer_class, true},
    {"phi3", plain_tokenizer_class, true},
    {"qwen2", "Qwen2", true},
    {"qwen3", "Qwen2"},
    {"qwen3_5", "Qwen3_5", true},
    {"qwen3_5_moe", "Qwen3_5", true},
    {"qwen3_5_moe_text", "Qwen3_5", true},
    {"qwen3_5_text", "Qwen3_5"},
    {"qwen3_moe", "Qwen2"},
    {"qwen3_next", "Qwen2"},
    {"roberta", "Roberta"},
    {"t5", "T5"},
    {"xlm-roberta", "XLMRoberta"},
});

Field read_older_file(const fs::path& path, const Field& config) {
  return config.find("added_tokens_decoder") ? Field::parse("{}", path.string()) : read_if_present(path);
}

/// Other keys that end in `_token` are settings, such as `add_bos_token`.
bool spells_token(const Field& field) {
  return field.is_string() || (field.is_object() && field.find("content"));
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

/// By the newer name, or else the older.
std::optional<Field> extra_token_list(const Field& file) {
  const std::optional<Field> newer = file.find("extra_special_tokens");
  return newer && newer->is_list() && newer->size() > 0 ? newer : file.find("additional_special_tokens");
}

std::vector<AddedToken> extra_tokens(const Field& file) {
  std::vector<AddedToken> tokens;
  if (const std::optional<Field> list = extra_token_list(file)) {
    for (const Field& field : list->items()) tokens.push_back(read_added_token(field, true));
  }
  return tokens;
}

/// Each of `tokens` keeps its id, and takes the flags of its namesake among `stated`.
void overrule_flags(std::vector<AddedToken>& tokens, const std::vector<AddedToken>& stated) {
  std::unordered_map<std::string_view, const AddedToken*> by_content;
  for (const AddedToken& token : stated) by_content.emplace(token.content, &token);
  for (AddedToken& token : tokens) {
    const auto found = by_content.find(token.content);
    if (found == by_content.end()) continue;
    token = *found->second;
    token.wanted_id.reset();
  }
}

}  // namespace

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
  std::unordered_set<std::string> known;
  for (const AddedToken& token : tokens) known.insert(token.content);
  for (AddedToken& token : more) {
    if (known.insert(token.content).second) tokens.push_back(std::move(token));
  }
}

std::string read_tokenizer_class(const fs::path& folder, const Field& config) {
  const Field model = read_if_present(folder / "config.json");
  const std::string_view type = model.string("model_type", "");
  const auto* usual = std::ranges::find(usual_classes, type, &UsualClass::model_type);
  const bool is_known = usual != usual_classes.end();
  std::string_view name = config.string("tokenizer_class", model.string("tokenizer_class", ""));
  if (is_known && (name.empty() || usual->overrules)) return std::string(usual->name);
  if (name == "TokenizersBackend" || (name.empty() && !type.empty())) name = plain_tokenizer_class;
  for (const std::string_view ending : {"Fast", "Tokenizer"}) {
    if (name.ends_with(ending)) name.remove_suffix(ending.size());
  }
  return std::string(name);
}

TokenSettings::TokenSettings(const fs::path& folder, const Field& config, NamedDefaults defaults)
    : config_(config),
      token_map_(read_older_file(folder / "special_tokens_map.json", config)),
      numbered_(read_older_file(folder / "added_tokens.json", config)),
      defaults_(std::move(defaults)) {}

std::optional<AddedToken> TokenSettings::named(std::string_view key) const {
  for (const Field* file : {&token_map_, &config_}) {
    if (file->is_null(key)) return std::nullopt;
    if (const std::optional<Field> field = file->find(key); field && spells_token(*field))
      return read_added_token(*field, true);
  }
  const auto usual = defaults_.find(key);
  if (usual == defaults_.end()) return std::nullopt;
  return AddedToken{.content = usual->second, .special = true};
}

std::string TokenSettings::content(std::string_view key) const {
  const std::optional<AddedToken> token = named(key);
  if (!token) config_.reject(fmt::format("\"{}\" is missing, and every text needs it", key));
  return token->content;
}

TokenId TokenSettings::id(std::string_view key, const AddedTokens& tokens) const {
  const std::optional<TokenId> id = tokens.find(content(key));
  if (!id) config_.reject(fmt::format("\"{}\" is empty, and every text needs it", key));
  return *id;
}

PostProcessor TokenSettings::stated_ends(const AddedTokens& tokens, bool usually_adds_bos) const {
  const auto if_wanted = [&](std::string_view flag, bool usually, std::string_view key) {
    return config_.flag(flag, usually) ? std::optional(id(key, tokens)) : std::nullopt;
  };
  return PostProcessor::around_each(if_wanted("add_bos_token", usually_adds_bos, "bos_token"),
                                    if_wanted("add_eos_token", false, "eos_token"));
}

std::vector<AddedToken> TokenSettings::named_tokens() const {
  // New tokens get their ids in this order.
  std::vector<AddedToken> tokens;
  const auto add = [&](std::string_view key) {
    if (std::optional<AddedToken> token = named(key)) tokens.push_back(*std::move(token));
  };
  for (const char* key :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"})
    add(key);
  for (const auto& [key, content] : defaults_) add(key);
  for (const Field* file : {&config_, &token_map_}) {
    for (const auto& [key, field] : file->members()) {
      const bool is_overruled = file == &config_ && (token_map_.find(key) || token_map_.is_null(key));
      if (key.ends_with("_token") && spells_token(field) && !is_overruled)
        tokens.push_back(read_added_token(field, true));
    }
    if (const std::optional<Field> more = file->find("extra_special_tokens"); more && more->is_object()) {
      for (const auto& [key, field] : more->members()) {
        if (spells_token(field)) tokens.push_back(read_added_token(field, true));
      }
    }
  }
  return tokens;
}

std::vector<AddedToken> TokenSettings::listed_tokens() const {
  std::vector<AddedToken> tokens = configured_tokens(config_);
  if (numbered_.size() == 0) return tokens;
  std::unordered_set<std::string> special;
  for (const auto& group : {named_tokens(), extra_tokens(config_), extra_tokens(token_map_)}) {
    for (const AddedToken& token : group) special.insert(token.content);
  }
  numbered_.for_each_token([&](std::string_view content, TokenId id) {
    AddedToken token{.content = std::string(content), .wanted_id = id};
    token.special = special.contains(token.content);
    token.normalized = !token.special;
    tokens.push_back(std::move(token));
  });
  return tokens;
}

std::vector<AddedToken> TokenSettings::added_tokens(std::vector<AddedToken> tokens,
                                                    std::vector<AddedToken> usual_extras) const {
  std::vector<AddedToken> more = listed_tokens();
  if (config_.find("added_tokens_decoder")) overrule_flags(tokens, more);
  std::ranges::stable_sort(more, {}, &AddedToken::wanted_id);
  const std::vector<AddedToken> names = named_tokens();
  const bool has_extras = extra_token_list(config_).has_value();
  for (const auto& group :
       {names, has_extras ? extra_tokens(config_) : std::move(usual_extras), extra_tokens(token_map_)})
    more.insert(more.end(), group.begin(), group.end());
  append_new(tokens, std::move(more));

  std::unordered_set<std::string_view> is_named;
  for (const AddedToken& token : names) is_named.insert(token.content);
  const bool splits_special = config_.flag("split_special_tokens", false);
  for (AddedToken& token : tokens) {
    token.special = token.special || is_named.contains(token.content);
    token.stays_text = token.special && splits_special;
  }
  return tokens;
}

}  // namespace pestle::text
