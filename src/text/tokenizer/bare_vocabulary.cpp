#include "text/tokenizer/bare_vocabulary.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "text/tokenizer/bpe.hpp"
#include "text/tokenizer/settings.hpp"
#include "text/tokenizer/word_piece.hpp"

namespace pestle::text {
namespace {

namespace fs = std::filesystem;

std::string_view class_name(const Field& field) {
  const std::string_view name = field.string();
  return name.ends_with("Fast") ? name.substr(0, name.size() - 4) : name;
}

enum class Family : std::uint8_t { gpt2, qwen2, roberta };

Family read_family(const fs::path& folder, const Field& config) {
  if (const std::optional<Field> field = config.find("tokenizer_class")) {
    const std::string_view name = class_name(*field);
    if (name == "GPT2Tokenizer" || name == "CodeGenTokenizer") return Family::gpt2;
    if (name == "Qwen2Tokenizer") return Family::qwen2;
    if (name == "RobertaTokenizer" || name == "BartTokenizer") return Family::roberta;
    field->reject_kind(
        "the GPT2, CodeGen, Qwen2, Roberta and Bart tokenizers when there is no tokenizer.json");
  }
  const Field model_config = read_if_present(folder / "config.json");
  const std::string_view model_type = model_config.string("model_type", "");
  if (model_type.starts_with("qwen")) return Family::qwen2;
  return model_type == "roberta" || model_type == "bart" ? Family::roberta : Family::gpt2;
}

Field steps_of_family(Family family, const Field& config) {
  constexpr std::string_view qwen2_split =
      R"({"type": "Split", "pattern": {"Regex": "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|)"
      R"(\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},)";
  const bool qwen2 = family == Family::qwen2;
  return Field::parse(
      fmt::format(
          R"({{"normalizer": {}, "decoder": {{"type": "ByteLevel"}}, "pre_tokenizer": {{"type": "Sequence",
                       "pretokenizers": [{} {{"type": "ByteLevel", "add_prefix_space": {}, "use_regex": {}}}]}}}})",
          qwen2 ? R"({"type": "NFC"})" : "null", qwen2 ? qwen2_split : "",
          config.flag("add_prefix_space", false), !qwen2),
      config.place());
}

/// The tokens that a configuration names, such as `eos_token`.
std::vector<AddedToken> named_tokens(const Field& config) {
  std::vector<AddedToken> tokens;
  for (const auto& [key, field] : config.members()) {
    if (key.ends_with("_token") && (field.is_string() || field.is_object())) {
      tokens.push_back(read_added_token(field, true));
    }
  }
  if (const std::optional<Field> listed = config.find("additional_special_tokens")) {
    for (const Field& field : listed->items()) tokens.push_back(read_added_token(field, true));
  }
  return tokens;
}

Field steps_of_bert(const Field& config) {
  const bool lowercase = config.flag("do_lower_case", true);
  return Field::parse(
      fmt::format(R"({{"pre_tokenizer": {{"type": "BertPreTokenizer"}}, "decoder": {{"type": "WordPiece"}},
                      "normalizer": {{"type": "BertNormalizer", "lowercase": {}, "strip_accents": {},
                                      "handle_chinese_chars": {}}}}})",
                  lowercase, config.flag("strip_accents", lowercase),
                  config.flag("tokenize_chinese_chars", true)),
      config.place());
}

/// The files that name a folder's special and added tokens.
class TokenSettings {
 public:
  TokenSettings(const fs::path& folder, const Field& config)
      : config_(config),
        token_map_(read_if_present(folder / "special_tokens_map.json")),
        numbered_(read_if_present(folder / "added_tokens.json")) {}

  /// The text of a named token, such as `eos_token`.
  std::string content(std::string_view key, const char* fallback) const {
    // As in transformers, the older file wins beside a config of the older kind.
    const bool config_wins =
        config_.find(key) && (config_.find("added_tokens_decoder") || !token_map_.find(key));
    const std::optional<Field> field = (config_wins ? config_ : token_map_).find(key);
    return field ? read_added_token(*field).content : fallback;
  }

  TokenId id(std::string_view key, const char* fallback, const AddedTokens& tokens) const {
    const std::optional<TokenId> id = tokens.find(content(key, fallback));
    if (!id) config_.reject(fmt::format("\"{}\" is missing, and every text needs it", key));
    return *id;
  }

  /// Those of the class's `defaults` that the vocabulary has are special too.
  std::vector<AddedToken> added_tokens(std::vector<AddedToken> defaults, const Vocabulary& vocabulary) const {
    std::erase_if(defaults, [&](const AddedToken& token) { return !vocabulary.find(token.content); });
    for (AddedToken& token : defaults) token.special = true;
    std::vector<AddedToken> special;
    append_new(special, named_tokens(config_));
    append_new(special, named_tokens(token_map_));
    append_new(special, std::move(defaults));
    std::unordered_map<std::string_view, const AddedToken*> by_content;
    for (const AddedToken& token : special) by_content.emplace(token.content, &token);
    std::vector<AddedToken> numbered;
    numbered_.for_each_token([&](std::string_view content, TokenId id) {
      const auto named = by_content.find(content);
      numbered.push_back(named != by_content.end()
                             ? *named->second
                             : AddedToken{.content = std::string(content), .normalized = true});
      numbered.back().wanted_id = id;
    });
    std::vector<AddedToken> tokens;
    append_new(tokens, configured_tokens(config_));
    append_new(tokens, std::move(numbered));
    append_new(tokens, std::move(special));
    return tokens;
  }

 private:
  Field config_;
  Field token_map_;
  Field numbered_;
};

std::vector<AddedToken> default_tokens(Family family) {
  if (family != Family::roberta) return {{"<|endoftext|>"}};
  return {{"<s>"}, {"</s>"}, {"<unk>"}, {"<pad>"}, {.content = "<mask>", .strips_left = true}};
}

}  // namespace

Tokenizer::Pipeline read_bare_bpe(const fs::path& folder, const Field& config, bool lowercase) {
  const Family family = read_family(folder, config);
  const TokenSettings settings(folder, config);
  std::unique_ptr<const Model> model = read_bpe(folder / "vocab.json", folder / "merges.txt");
  const std::vector<AddedToken> tokens = settings.added_tokens(default_tokens(family), model->vocabulary());
  auto pipeline =
      Tokenizer::Pipeline::assemble(steps_of_family(family, config), std::move(model), tokens, lowercase);

  const AddedTokens& added = pipeline.added_tokens;
  const auto if_wanted = [&](std::string_view flag, std::string_view key) {
    return config.flag(flag, false) ? std::optional(settings.id(key, "<|endoftext|>", added)) : std::nullopt;
  };
  pipeline.post_processor = family == Family::roberta
                                ? PostProcessor::roberta(settings.id("bos_token", "<s>", added),
                                                         settings.id("eos_token", "</s>", added))
                                : PostProcessor::around_each(if_wanted("add_bos_token", "bos_token"),
                                                             if_wanted("add_eos_token", "eos_token"));
  return pipeline;
}

Tokenizer::Pipeline read_bare_word_piece(const fs::path& folder, const Field& config, bool lowercase) {
  if (const std::optional<Field> field = config.find("tokenizer_class")) {
    const std::string_view name = class_name(*field);
    if (name != "BertTokenizer" && name != "DistilBertTokenizer" && name != "ElectraTokenizer")
      field->reject_kind("the Bert, DistilBert and Electra tokenizers when there is only vocab.txt");
  }
  const TokenSettings settings(folder, config);
  std::unique_ptr<const Model> model =
      read_word_piece(folder / "vocab.txt", settings.content("unk_token", "[UNK]"));
  const std::vector<AddedToken> tokens =
      settings.added_tokens({{"[UNK]"}, {"[SEP]"}, {"[PAD]"}, {"[CLS]"}, {"[MASK]"}}, model->vocabulary());
  auto pipeline = Tokenizer::Pipeline::assemble(steps_of_bert(config), std::move(model), tokens, lowercase);
  pipeline.post_processor = PostProcessor::bert(settings.id("cls_token", "[CLS]", pipeline.added_tokens),
                                                settings.id("sep_token", "[SEP]", pipeline.added_tokens));
  return pipeline;
}

}  // namespace pestle::text
