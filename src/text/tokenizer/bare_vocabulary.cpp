#include "text/tokenizer/bare_vocabulary.hpp"

#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "text/tokenizer/bpe.hpp"
#include "text/tokenizer/scanners.hpp"
#include "text/tokenizer/settings.hpp"
#include "text/tokenizer/word_piece.hpp"

namespace pestle::text {
namespace {

namespace fs = std::filesystem;

std::string_view class_name(const Field& field) {
  const std::string_view name = field.string();
  return name.ends_with("Fast") ? name.substr(0, name.size() - 4) : name;
}

enum class Family : std::uint8_t { gpt2, qwen2, qwen3_5, roberta };

Family read_family(const fs::path& folder, const Field& config) {
  // Its published files name Qwen 2's class, whose pattern is not the one that it was trained with.
  if (read_tokenizer_class(folder, config) == "Qwen3_5") return Family::qwen3_5;
  if (const std::optional<Field> field = config.find("tokenizer_class")) {
    const std::string_view name = class_name(*field);
    if (name == "GPT2Tokenizer" || name == "CodeGenTokenizer") return Family::gpt2;
    if (name == "Qwen2Tokenizer") return Family::qwen2;
    if (name == "RobertaTokenizer" || name == "BartTokenizer") return Family::roberta;
    field->reject_kind(
        "the GPT2, CodeGen, Qwen2, Qwen3_5, Roberta and Bart tokenizers when there is no tokenizer.json");
  }
  const Field model_config = read_if_present(folder / "config.json");
  const std::string_view model_type = model_config.string("model_type", "");
  if (model_type.starts_with("qwen")) return Family::qwen2;
  return model_type == "roberta" || model_type == "bart" ? Family::roberta : Family::gpt2;
}

Field steps_of_family(Family family, const Field& config) {
  const bool is_qwen = family == Family::qwen2 || family == Family::qwen3_5;
  // Debug formatting escapes the pattern's backslashes as JSON does.
  const std::string split = fmt::format(R"({{"type": "Split", "pattern": {{"Regex": {:?}}}}},)",
                                        family == Family::qwen2 ? qwen2_pattern : qwen3_5_pattern);
  return Field::parse(
      fmt::format(
          R"({{"normalizer": {}, "decoder": {{"type": "ByteLevel"}}, "pre_tokenizer": {{"type": "Sequence",
                       "pretokenizers": [{} {{"type": "ByteLevel", "add_prefix_space": {}, "use_regex": {}}}]}}}})",
          is_qwen ? R"({"type": "NFC"})" : "null", is_qwen ? split : "",
          config.flag("add_prefix_space", false), !is_qwen),
      config.place());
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

/// A class's usual tokens are special if the vocabulary has them, whatever others the files name.
std::vector<AddedToken> with_usual_tokens(const TokenSettings& settings, std::vector<AddedToken> usual,
                                          const Vocabulary& vocabulary) {
  std::erase_if(usual, [&](const AddedToken& token) { return !vocabulary.find(token.content); });
  for (AddedToken& token : usual) token.special = true;
  std::vector<AddedToken> tokens = settings.added_tokens();
  append_new(tokens, std::move(usual));
  return tokens;
}

std::vector<AddedToken> default_tokens(Family family) {
  if (family != Family::roberta) return {{"<|endoftext|>"}};
  return {{"<s>"}, {"</s>"}, {"<unk>"}, {"<pad>"}, {.content = "<mask>", .strips_left = true}};
}

/// Those of `names` that the vocabulary has.
NamedDefaults known_names(NamedDefaults names, const Vocabulary& vocabulary) {
  std::erase_if(names, [&](const auto& entry) { return !vocabulary.find(entry.second); });
  return names;
}

}  // namespace

Tokenizer::Pipeline read_bare_bpe(const fs::path& folder, const Field& config, bool lowercase) {
  const Family family = read_family(folder, config);
  const bool is_roberta = family == Family::roberta;
  std::unique_ptr<const Model> model = read_bpe(folder / "vocab.json", folder / "merges.txt");
  const NamedDefaults ends{{"bos_token", is_roberta ? "<s>" : "<|endoftext|>"},
                           {"eos_token", is_roberta ? "</s>" : "<|endoftext|>"}};
  const TokenSettings settings(folder, config, known_names(ends, model->vocabulary()));
  const std::vector<AddedToken> tokens =
      with_usual_tokens(settings, default_tokens(family), model->vocabulary());
  auto pipeline =
      Tokenizer::Pipeline::assemble(steps_of_family(family, config), std::move(model), tokens, lowercase);

  const AddedTokens& added = pipeline.added_tokens;
  pipeline.post_processor =
      is_roberta ? PostProcessor::roberta(settings.id("bos_token", added), settings.id("eos_token", added))
                 : settings.stated_ends(added);
  pipeline.post_processor.trims_offsets = is_roberta && config.flag("trim_offsets", true);
  pipeline.post_processor.expects_prefix_space = config.flag("add_prefix_space", false);
  return pipeline;
}

Tokenizer::Pipeline read_bare_word_piece(const fs::path& folder, const Field& config, bool lowercase) {
  if (const std::optional<Field> field = config.find("tokenizer_class")) {
    const std::string_view name = class_name(*field);
    if (name != "BertTokenizer" && name != "DistilBertTokenizer" && name != "ElectraTokenizer")
      field->reject_kind("the Bert, DistilBert and Electra tokenizers when there is only vocab.txt");
  }
  const std::string unknown = TokenSettings(folder, config, {{"unk_token", "[UNK]"}}).content("unk_token");
  std::unique_ptr<const Model> model = read_word_piece(folder / "vocab.txt", unknown);
  const TokenSettings settings(
      folder, config, known_names({{"cls_token", "[CLS]"}, {"sep_token", "[SEP]"}}, model->vocabulary()));
  const std::vector<AddedToken> tokens = with_usual_tokens(
      settings, {{"[UNK]"}, {"[SEP]"}, {"[PAD]"}, {"[CLS]"}, {"[MASK]"}}, model->vocabulary());
  auto pipeline = Tokenizer::Pipeline::assemble(steps_of_bert(config), std::move(model), tokens, lowercase);
  pipeline.post_processor = PostProcessor::bert(settings.id("cls_token", pipeline.added_tokens),
                                                settings.id("sep_token", pipeline.added_tokens));
  return pipeline;
}

}  // namespace pestle::text
