// Assembles a pipeline from a model's folder.
#include "text/tokenizer/pipeline.hpp"

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "base/error.hpp"
#include "text/tokenizer/bpe.hpp"

namespace pestle::text {
namespace {

namespace fs = std::filesystem;

/// A link that leads nowhere counts, so that it is reported and not passed over.
bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

Field read_if_present(const fs::path& path) {
  return is_present(path) ? Field::read(path) : Field::parse("{}", path.string());
}

AddedToken read_added_token(const Field& field, bool special_by_default = false) {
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

/// Appends those of `more` whose content is new, in the order of their ids.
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

std::unique_ptr<const Model> read_model(const Field& model) {
  if (const std::optional<Field> type = model.find("type")) {
    if (type->string() != "BPE") type->reject_kind("BPE");
  } else if (!model.find("merges")) {
    // Older files leave the type to be told from the other fields.
    const char* kind = model.find("max_input_chars_per_word") ? "WordPiece" : "WordLevel";
    model.reject(fmt::format("has no merges, so it is {}, which is not supported; Pestle supports BPE",
                             model["vocab"].is_object() ? kind : "Unigram"));
  }
  return read_bpe(model);
}

Tokenizer::Pipeline assemble(const Field& steps, std::unique_ptr<const Model> model,
                             std::span<const AddedToken> tokens) {
  Normalizer normalizer(steps.find("normalizer"));
  AddedTokens added_tokens(tokens, model->vocabulary(), normalizer);
  return {std::move(model),
          std::move(normalizer),
          std::move(added_tokens),
          PreTokenizer(steps.find("pre_tokenizer")),
          read_post_processor(steps.find("post_processor")),
          Decoder(steps.find("decoder"))};
}

Tokenizer::Pipeline read_tokenizer_json(const Field& root, const Field& config) {
  std::vector<AddedToken> tokens;
  if (const std::optional<Field> listed = root.find("added_tokens")) {
    for (const Field& field : listed->items()) tokens.push_back(read_added_token(field));
  }
  append_new(tokens, configured_tokens(config));
  return assemble(root, read_model(root["model"]), tokens);
}

/// What vocab.json and merges.txt leave unsaid, and transformers takes from the tokenizer's class.
enum class Family : std::uint8_t { gpt2, qwen2, roberta };

Family read_family(const fs::path& folder, const Field& config) {
  if (const std::optional<Field> field = config.find("tokenizer_class")) {
    std::string_view name = field->string();
    if (name.ends_with("Fast")) name.remove_suffix(4);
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

std::vector<AddedToken> default_tokens(Family family, const Vocabulary& vocabulary) {
  std::vector<AddedToken> tokens;
  const auto add = [&](const char* content, bool strips_left = false) {
    if (vocabulary.find(content))
      tokens.push_back({.content = content, .special = true, .strips_left = strips_left});
  };
  if (family == Family::roberta) {
    for (const char* content : {"<s>", "</s>", "<unk>", "<pad>"}) add(content);
    add("<mask>", true);
  } else {
    add("<|endoftext|>");
  }
  return tokens;
}

Tokenizer::Pipeline read_vocabulary_and_merges(const fs::path& folder, const Field& config) {
  const Family family = read_family(folder, config);
  const Field token_map = read_if_present(folder / "special_tokens_map.json");
  std::unique_ptr<const Model> model = read_bpe(folder / "vocab.json", folder / "merges.txt");

  std::vector<AddedToken> special;
  append_new(special, named_tokens(config));
  append_new(special, named_tokens(token_map));
  append_new(special, default_tokens(family, model->vocabulary()));
  std::vector<AddedToken> numbered;
  read_if_present(folder / "added_tokens.json").for_each_token([&](std::string_view content, TokenId id) {
    const auto named = std::ranges::find(special, content, &AddedToken::content);
    numbered.push_back(
        named != special.end() ? *named : AddedToken{.content = std::string(content), .normalized = true});
    numbered.back().wanted_id = id;
  });
  std::vector<AddedToken> tokens;
  append_new(tokens, configured_tokens(config));
  append_new(tokens, std::move(numbered));
  append_new(tokens, std::move(special));

  Tokenizer::Pipeline pipeline = assemble(steps_of_family(family, config), std::move(model), tokens);
  const bool roberta = family == Family::roberta;
  const auto id_of = [&](std::string_view key, const char* roberta_token) {
    const std::optional<Field> field = config.find(key) ? config.find(key) : token_map.find(key);
    const char* fallback = roberta ? roberta_token : "<|endoftext|>";
    const std::optional<TokenId> id =
        pipeline.added_tokens.find(field ? read_added_token(*field).content : fallback);
    if (!id) config.reject(fmt::format("\"{}\" is missing, and every text needs it", key));
    return *id;
  };
  if (roberta || config.flag("add_bos_token", false))
    pipeline.post_processor.before = {id_of("bos_token", "<s>")};
  if (roberta || config.flag("add_eos_token", false))
    pipeline.post_processor.after = {id_of("eos_token", "</s>")};
  return pipeline;
}

}  // namespace

Tokenizer::Pipeline Tokenizer::Pipeline::read(const fs::path& folder) {
  const Field config = read_if_present(folder / "tokenizer_config.json");
  if (is_present(folder / "tokenizer.json"))
    return read_tokenizer_json(Field::read(folder / "tokenizer.json"), config);
  if (is_present(folder / "vocab.json") && is_present(folder / "merges.txt")) {
    return read_vocabulary_and_merges(folder, config);
  }
  for (const char* name : {"tokenizer.model", "spiece.model", "tekken.json", "vocab.txt"}) {
    if (!is_present(folder / name)) continue;
    fail("{}: found {} but no tokenizer.json; write one with transformers' AutoTokenizer.save_pretrained",
         folder.string(), name);
  }
  fail("{}: found no tokenizer; Pestle needs tokenizer.json, or vocab.json and merges.txt", folder.string());
}

std::optional<std::string_view> Tokenizer::Pipeline::token(TokenId id, bool keep_special_tokens) const {
  const AddedTokens::Entry* added = added_tokens.find(id);
  if (added == nullptr) return model->vocabulary().token(id);
  if (added->token.special && !keep_special_tokens) return std::nullopt;
  return added->text;
}

}  // namespace pestle::text
