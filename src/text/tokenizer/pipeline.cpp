// Assembles a pipeline from a model's folder.
#include "text/tokenizer/pipeline.hpp"

#include "base/error.hpp"
#include "formats/gguf/model.hpp"
#include "formats/paths.hpp"
#include "formats/tokenizer_files.hpp"
#include "text/tokenizer/bare_vocabulary.hpp"
#include "text/tokenizer/bpe.hpp"
#include "text/tokenizer/gguf_tokenizer.hpp"
#include "text/tokenizer/sentence_piece.hpp"
#include "text/tokenizer/settings.hpp"
#include "text/tokenizer/stated_steps.hpp"
#include "text/tokenizer/unigram.hpp"
#include "text/tokenizer/word_piece.hpp"

namespace pestle::text {
namespace {

namespace fs = std::filesystem;

/// Older files leave the type to be told from the other fields.
std::string_view type_of(const Field& model) {
  if (const std::optional<Field> type = model.find("type")) return type->string();
  if (model.find("merges")) return "BPE";
  if (!model["vocab"].is_object()) return "Unigram";
  return model.find("max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

std::unique_ptr<const Model> read_model(const Field& model) {
  const std::string_view type = type_of(model);
  if (type == "BPE") return read_bpe(model);
  if (type == "Unigram") return read_unigram(model);
  if (type == "WordPiece") return read_word_piece(model);
  model.find("type").value_or(model).reject(
      fmt::format("\"{}\" is not supported; Pestle supports BPE, Unigram and WordPiece", type));
}

Tokenizer::Pipeline read_tokenizer_json(const fs::path& folder, const Field& config, bool lowercase) {
  const Field root = Field::read(folder / "tokenizer.json");
  std::vector<AddedToken> own;
  if (const std::optional<Field> listed = root.find("added_tokens")) {
    for (const Field& field : listed->items()) own.push_back(read_added_token(field));
  }
  const std::vector<AddedToken> tokens = TokenSettings(folder, config).added_tokens(std::move(own));
  std::unique_ptr<const Model> model = read_model(root["model"]);
  auto pipeline = Tokenizer::Pipeline::assemble(with_stated_settings(root, folder, config), std::move(model),
                                                tokens, lowercase);
  if (const std::optional<Field> truncation = root.find("truncation"))
    pipeline.truncates_start = truncation->string("direction", "Right") == "Left";
  return pipeline;
}

Tokenizer::Pipeline read_files(const fs::path& folder, const Field& config, bool lowercase) {
  if (is_listed(folder / "tokenizer.json")) return read_tokenizer_json(folder, config, lowercase);
  if (is_listed(folder / "vocab.json") && is_listed(folder / "merges.txt"))
    return read_bare_bpe(folder, config, lowercase);
  for (const char* name : sentence_piece_names) {
    if (is_listed(folder / name)) return read_sentence_piece(folder / name, config, lowercase);
  }
  if (is_listed(folder / "tekken.json")) {
    fail(
        "{}: found tekken.json but no tokenizer.json; write one with transformers' "
        "AutoTokenizer.save_pretrained",
        folder.string());
  }
  if (is_listed(folder / "vocab.txt")) return read_bare_word_piece(folder, config, lowercase);
  fail(
      "{}: found no tokenizer; Pestle needs tokenizer.json, or vocab.json and merges.txt, or "
      "tokenizer.model, or vocab.txt",
      folder.string());
}

}  // namespace

Tokenizer::Pipeline Tokenizer::Pipeline::read(const fs::path& folder, bool lowercase) {
  if (gguf::is_model_file(folder)) return read_gguf_tokenizer(folder, lowercase);
  const Field config = read_if_present(folder / "tokenizer_config.json");
  Pipeline pipeline = read_files(folder, config, lowercase);
  if (const std::optional<Field> side = config.find("truncation_side"))
    pipeline.truncates_start = side->string() == "left";
  return pipeline;
}

Tokenizer::Pipeline Tokenizer::Pipeline::assemble(const Field& steps, std::unique_ptr<const Model> model,
                                                  std::span<const AddedToken> tokens, bool lowercase,
                                                  NormalizerStep character_map) {
  Normalizer normalizer(steps.find("normalizer"), lowercase, std::move(character_map));
  AddedTokens added_tokens(tokens, *model, normalizer);
  return {std::move(model),
          std::move(normalizer),
          std::move(added_tokens),
          PreTokenizer(steps.find("pre_tokenizer")),
          read_post_processor(steps.find("post_processor")),
          Decoder(steps.find("decoder"))};
}

bool Tokenizer::Pipeline::treats_words_apart() const {
  return normalizer.treats_words_apart() && pre_tokenizer.cuts_before_spaces() &&
         !added_tokens.may_join_words();
}

std::optional<std::string_view> Tokenizer::Pipeline::token(TokenId id, bool keep_special_tokens) const {
  const AddedTokens::Entry* added = added_tokens.find(id);
  if (added == nullptr) return model->vocabulary().token(id);
  if (added->token.special && !keep_special_tokens) return std::nullopt;
  return added->text;
}

}  // namespace pestle::text
