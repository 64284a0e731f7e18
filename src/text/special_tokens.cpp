#include "text/special_tokens.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "formats/gguf/model.hpp"
#include "formats/gguf/shards.hpp"
#include "formats/gguf/vocabulary.hpp"
#include "text/tokenizer_config.hpp"

namespace pestle::text {
namespace {

constexpr std::array<std::string_view, 7> standard_names = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

/// The tokens that transformers' tokenizer class supplies where the files name none.
SpecialTokens class_defaults(std::string_view tokenizer_class) {
  constexpr const char* end_of_text = "<|endoftext|>";
  if (tokenizer_class.starts_with("GPT2Tokenizer")) {
    return {{"bos_token", end_of_text}, {"eos_token", end_of_text}, {"unk_token", end_of_text}};
  }
  if (tokenizer_class.starts_with("Qwen2Tokenizer") || tokenizer_class.starts_with("Qwen3_5Tokenizer")) {
    return {{"eos_token", end_of_text}, {"unk_token", end_of_text}, {"pad_token", end_of_text}};
  }
  if (tokenizer_class.starts_with("LlamaTokenizer")) {
    return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  }
  return {};
}

std::string tokenizer_class_of(const Json& config, const std::filesystem::path& folder) {
  const auto named = config.find("tokenizer_class");
  if (named != config.end() && named->is_string()) return named->get<std::string>();
  // The original GPT-2 checkpoints name neither a class nor any token.
  const Json model = read_tokenizer_settings(folder / "config.json");
  const auto type = model.find("model_type");
  return type != model.end() && *type == "gpt2" ? "GPT2Tokenizer" : "";
}

/// A token is its text, or an object that holds the text beside flags. Null removes it.
void set_token(SpecialTokens& tokens, const std::string& name, const Json& token,
               const std::filesystem::path& file) {
  const Json& text = token.is_object() && token.contains("content") ? token["content"] : token;
  if (text.is_string()) {
    tokens[name] = text.get<std::string>();
  } else if (text.is_null()) {
    tokens.erase(name);
  } else if (is_standard_token_name(name)) {  // others are settings, such as add_bos_token
    fail("{}: {} must be a string or an object with a \"content\" string, not {}", file.string(), name,
         text.type_name());
  }
}

void set_tokens(SpecialTokens& tokens, const Json& settings, const std::filesystem::path& file) {
  for (const auto& [name, token] : settings.items()) {
    if (name.ends_with("_token")) set_token(tokens, name, token, file);
  }
  const auto extra = settings.find("extra_special_tokens");
  if (extra == settings.end() || !extra->is_object()) return;
  for (const auto& [name, token] : extra->items()) set_token(tokens, name, token, file);
}

SpecialTokens read_gguf_tokens(const std::filesystem::path& file) {
  // In the order of `standard_names`, as GGUF spells them.
  constexpr std::array stored_names{"bos", "eos", "unknown", "seperator", "padding", "cls", "mask"};
  const gguf::Header header = gguf::read_first_shard(file);
  const gguf::TokenList list(header);
  SpecialTokens tokens;
  for (std::size_t i = 0; i < stored_names.size(); ++i) {
    const std::optional<TokenId> id = list.named(stored_names[i]);
    if (!id) continue;
    utf8::require_valid(list.texts[*id], fmt::format("{}: token {}", file.string(), *id));
    tokens.emplace(standard_names[i], list.texts[*id]);
  }
  return tokens;
}

}  // namespace

bool is_standard_token_name(std::string_view name) {
  return std::ranges::find(standard_names, name) != standard_names.end();
}

SpecialTokens read_special_tokens(const std::filesystem::path& folder) {
  if (gguf::is_model_file(folder)) return read_gguf_tokens(folder);
  const std::filesystem::path config_file = folder / "tokenizer_config.json";
  const Json config = read_tokenizer_settings(config_file);
  SpecialTokens tokens = class_defaults(tokenizer_class_of(config, folder));
  set_tokens(tokens, config, config_file);
  // As in transformers, the older file counts only beside a config of the older kind, and then it wins.
  if (!config.contains("added_tokens_decoder")) {
    const std::filesystem::path map_file = folder / "special_tokens_map.json";
    set_tokens(tokens, read_tokenizer_settings(map_file), map_file);
  }
  return tokens;
}

}  // namespace pestle::text
