#include "text/tokenizer/sentence_piece.hpp"

#include <algorithm>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "formats/json.hpp"
#include "text/tokenizer/bpe.hpp"
#include "text/tokenizer/metaspace.hpp"
#include "text/tokenizer/piece_steps.hpp"
#include "text/tokenizer/precompiled.hpp"
#include "text/tokenizer/sentence_piece_file.hpp"
#include "text/tokenizer/settings.hpp"
#include "text/tokenizer/unigram.hpp"
#include "text/tokenizer/word_list.hpp"

namespace pestle::text {
namespace {

using PieceKind = SentencePiece::Kind;

struct PieceSources {
  const SentencePieceFile& file;
  const std::filesystem::path& folder;
  const Field& config;
  bool lowercase;
};

/// What one class makes of the file. The steps are written as in tokenizer.json.
struct PieceRecipe {
  std::unique_ptr<const Model> model;
  std::vector<AddedToken> tokens;
  bool maps_characters = false;
  std::vector<Json> normalizers;
  std::vector<Json> pre_tokenizers;
  std::vector<Json> decoders;
};

Tokenizer::Pipeline follow_recipe(PieceRecipe recipe, const PieceSources& sources) {
  const Json steps{{"normalizer", {{"type", "Sequence"}, {"normalizers", recipe.normalizers}}},
                   {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", recipe.pre_tokenizers}}},
                   {"decoder", {{"type", "Sequence"}, {"decoders", recipe.decoders}}}};
  const SentencePieceFile& file = sources.file;
  NormalizerStep character_map;
  if (recipe.maps_characters && !file.character_map.empty())
    character_map = map_by_table(file.character_map, file.place + ": precompiled_charsmap");
  return Tokenizer::Pipeline::assemble(Field::parse(steps.dump(), file.place), std::move(recipe.model),
                                       recipe.tokens, sources.lowercase, std::move(character_map));
}

std::vector<std::string_view> texts_of(std::span<const SentencePiece> pieces) {
  std::vector<std::string_view> texts;
  texts.reserve(pieces.size());
  for (const SentencePiece& piece : pieces) texts.push_back(piece.text);
  return texts;
}

std::vector<AddedToken> tokens_of_kind(const SentencePieceFile& file, bool with_user_defined) {
  std::vector<AddedToken> tokens;
  for (const auto& [text, score, kind] : file.pieces) {
    if (kind == PieceKind::control || (with_user_defined && kind == PieceKind::user_defined))
      tokens.push_back({.content = std::string(text), .special = kind == PieceKind::control});
  }
  return tokens;
}

/// The classes of Llama and Gemma rank every piece by its id, and ignore the file's settings.
PieceRecipe recipe_by_ids(const SentencePieceFile& file, const TokenSettings& settings,
                          std::optional<std::string> unknown_token, bool has_prefix) {
  std::vector<TokenId> ranked(file.pieces.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  return {
      .model = bpe_of_pieces(Vocabulary(texts_of(file.pieces)), ranked,
                             {.unknown_token = std::move(unknown_token), .byte_fallback = true}, file.place),
      .tokens = settings.added_tokens({}, tokens_of_kind(file, true)),
      .decoders = piece_decoders(true, has_prefix)};
}

Tokenizer::Pipeline llama_pieces(const PieceSources& sources, bool is_for_code) {
  NamedDefaults names{{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  if (is_for_code) {
    names.insert({{"prefix_token", "\u2581<PRE>"},
                  {"middle_token", "\u2581<MID>"},
                  {"suffix_token", "\u2581<SUF>"},
                  {"eot_token", "\u2581<EOT>"}});
  }
  const TokenSettings settings(sources.folder, sources.config, std::move(names));
  const bool has_prefix = sources.config.flag("add_prefix_space", true);
  const bool legacy = !is_for_code && sources.config.flag("legacy", false);
  const auto unknown = is_for_code ? std::optional(settings.content("unk_token")) : std::nullopt;
  PieceRecipe recipe = recipe_by_ids(sources.file, settings, unknown, has_prefix);
  recipe.pre_tokenizers.push_back(metaspace_step(prepend_scheme(has_prefix, legacy), false));
  Tokenizer::Pipeline pipeline = follow_recipe(std::move(recipe), sources);
  pipeline.post_processor = settings.stated_ends(pipeline.added_tokens, is_for_code);
  return pipeline;
}

Tokenizer::Pipeline gemma_pieces(const PieceSources& sources) {
  const TokenSettings settings(sources.folder, sources.config,
                               {{"bos_token", "<bos>"},
                                {"eos_token", "<eos>"},
                                {"unk_token", "<unk>"},
                                {"pad_token", "<pad>"},
                                {"mask_token", "<mask>"}});
  PieceRecipe recipe = recipe_by_ids(sources.file, settings, settings.content("unk_token"), false);
  recipe.normalizers.push_back(replace_step("String", " ", space_mark));
  Tokenizer::Pipeline pipeline = follow_recipe(std::move(recipe), sources);
  pipeline.post_processor = settings.stated_ends(pipeline.added_tokens);
  return pipeline;
}

std::unique_ptr<const Model> unigram_of(std::span<const SentencePiece> pieces, const UnigramOptions& options,
                                        const std::string& place) {
  if (options.unknown_id >= std::ssize(pieces)) fail("{}: has too few pieces for its tokenizer class", place);
  std::vector<double> scores;
  scores.reserve(pieces.size());
  for (const SentencePiece& piece : pieces) scores.push_back(piece.score);
  return make_unigram(texts_of(pieces), std::move(scores), options, place);
}

/// The classes of XLM-R and T5 differ in their pieces, and in little else.
Tokenizer::Pipeline word_by_word(const PieceSources& sources, std::span<const SentencePiece> pieces,
                                 TokenId unknown_id, std::vector<AddedToken> tokens, bool has_prefix) {
  PieceRecipe recipe{.model = unigram_of(pieces, {.unknown_id = unknown_id}, sources.file.place),
                     .tokens = std::move(tokens),
                     .maps_characters = true};
  const Json metaspace = metaspace_step(prepend_scheme(has_prefix, true), true);
  recipe.pre_tokenizers = {Json{{"type", "WhitespaceSplit"}}, metaspace};
  recipe.decoders.push_back(metaspace);
  return follow_recipe(std::move(recipe), sources);
}

/// fairseq put four tokens of its own in the place of the file's first three, and a mask after the last.
Tokenizer::Pipeline xlm_roberta_pieces(const PieceSources& sources) {
  const TokenSettings settings(sources.folder, sources.config,
                               {{"bos_token", "<s>"},
                                {"eos_token", "</s>"},
                                {"unk_token", "<unk>"},
                                {"pad_token", "<pad>"},
                                {"mask_token", "<mask>"}});
  std::vector<std::string> names;
  for (const char* key : {"bos_token", "pad_token", "eos_token", "unk_token", "mask_token"})
    names.push_back(settings.content(key));
  const std::vector<SentencePiece>& own = sources.file.pieces;
  std::vector<SentencePiece> pieces{{names[0]}, {names[1]}, {names[2]}, {names[3]}};
  pieces.insert(pieces.end(), own.begin() + std::min<std::ptrdiff_t>(3, std::ssize(own)), own.end());
  pieces.push_back({names[4]});
  Tokenizer::Pipeline pipeline =
      word_by_word(sources, pieces, 3, settings.added_tokens({}, tokens_of_kind(sources.file, false)),
                   sources.config.flag("add_prefix_space", true));
  pipeline.post_processor = PostProcessor::roberta(settings.id("bos_token", pipeline.added_tokens),
                                                   settings.id("eos_token", pipeline.added_tokens));
  return pipeline;
}

/// The sentinels of T5 follow the file's pieces, counting down.
Tokenizer::Pipeline t5_pieces(const PieceSources& sources) {
  constexpr std::size_t most_sentinels = 1 << 16;
  const TokenSettings settings(sources.folder, sources.config,
                               {{"eos_token", "</s>"}, {"unk_token", "<unk>"}, {"pad_token", "<pad>"}});
  const std::optional<Field> stated = sources.config.find("extra_ids");
  if (stated && stated->count() > most_sentinels) stated->reject(fmt::format("is over {}", most_sentinels));
  std::vector<AddedToken> extras = tokens_of_kind(sources.file, false);
  const std::size_t first_sentinel = extras.size();
  for (std::size_t left = stated ? stated->count() : 100; left > 0; --left)
    extras.push_back({.content = fmt::format("<extra_id_{}>", left - 1), .special = true});
  std::vector<SentencePiece> pieces = sources.file.pieces;
  for (const AddedToken& sentinel : std::span(extras).subspan(first_sentinel))
    pieces.push_back({sentinel.content});
  Tokenizer::Pipeline pipeline = word_by_word(sources, pieces, 2, settings.added_tokens({}, extras), true);
  pipeline.post_processor = PostProcessor::around_each({}, settings.id("eos_token", pipeline.added_tokens));
  return pipeline;
}

/// A listed token takes the place of the piece with its id, as fine-tuners do with placeholders.
void rename_pieces(std::vector<std::string_view>& texts, std::span<const AddedToken> listed) {
  const Vocabulary vocabulary(texts);
  std::vector<bool> is_listed_id(texts.size());
  const auto id_of = [&](const AddedToken& token) {
    return token.wanted_id < std::ssize(texts) ? token.wanted_id : std::nullopt;
  };
  for (const AddedToken& token : listed) {
    if (const auto id = id_of(token)) is_listed_id[*id] = true;
  }
  for (const AddedToken& token : listed) {
    const std::optional<TokenId> holder = vocabulary.find(token.content);
    if (const auto id = id_of(token); id && (!holder || is_listed_id[*holder])) texts[*id] = token.content;
  }
}

std::unique_ptr<const Model> model_by_scores(const SentencePieceFile& file,
                                             std::span<const std::string_view> texts, bool has_user_defined) {
  if (file.is_unigram) {
    return unigram_of(
        file.pieces,
        {.unknown_id = file.unknown_id, .byte_fallback = file.byte_fallback, .via_decimals = true},
        file.place);
  }
  std::vector<TokenId> ranked;
  for (TokenId id = 0; id < std::ssize(file.pieces); ++id) {
    if (file.pieces[id].kind == PieceKind::normal) ranked.push_back(id);
  }
  std::ranges::stable_sort(ranked, std::greater{}, [&](TokenId id) { return file.pieces[id].score; });
  return bpe_of_pieces(Vocabulary(texts), ranked,
                       {.unknown_token = std::string(file.unknown_piece),
                        .byte_fallback = file.byte_fallback,
                        .ignore_merges = has_user_defined},
                       file.place);
}

void add_own_steps(PieceRecipe& recipe, const SentencePieceFile& file, bool legacy) {
  if (file.removes_extra_spaces) {
    recipe.normalizers.push_back(replace_step("Regex", R"(\A +| +\z)", ""));
    recipe.normalizers.push_back(replace_step("Regex", " {2,}", " "));
  }
  if (file.marks_spaces) recipe.normalizers.push_back(replace_step("String", " ", space_mark));
  // Metaspace adds no mark where the text has one, but SentencePiece does.
  if (file.adds_prefix && legacy)
    recipe.normalizers.push_back(replace_step("Regex", "\\A\u2581", "\u2581\u2581"));
  if (file.adds_prefix) recipe.pre_tokenizers.push_back(metaspace_step(prepend_scheme(true, legacy), false));
  recipe.decoders = piece_decoders(file.byte_fallback, file.adds_prefix);
}

/// With no class of its own, a model gets the steps that the file itself describes.
Tokenizer::Pipeline plain_pieces(const PieceSources& sources) {
  const SentencePieceFile& file = sources.file;
  NamedDefaults names{{"unk_token", std::string(file.unknown_piece)}};
  if (file.bos_id >= 0) names.emplace("bos_token", file.bos_piece);
  if (file.eos_id >= 0) names.emplace("eos_token", file.eos_piece);
  const TokenSettings settings(sources.folder, sources.config, std::move(names));
  const std::vector<AddedToken> listed = settings.listed_tokens();
  std::vector<std::string_view> texts = texts_of(file.pieces);
  if (!file.is_unigram) rename_pieces(texts, listed);
  std::vector<std::string_view> user_defined;
  for (std::size_t id = 0; id < texts.size(); ++id) {
    if (file.pieces[id].kind == PieceKind::user_defined) user_defined.push_back(texts[id]);
  }

  PieceRecipe recipe{.model = model_by_scores(file, texts, !user_defined.empty()),
                     .tokens = settings.added_tokens({}, tokens_of_kind(file, false)),
                     .maps_characters = true};
  for (AddedToken& token : recipe.tokens) {
    // Found before normalizing, so that the text after each gets its own prefix.
    if (file.adds_prefix && token.wanted_id) token.normalized = false;
  }
  add_own_steps(recipe, file, sources.config.flag("legacy", true));
  Tokenizer::Pipeline pipeline = follow_recipe(std::move(recipe), sources);
  if (!user_defined.empty()) pipeline.pre_tokenizer.isolate(word_list_pattern(user_defined));
  pipeline.post_processor = settings.stated_ends(pipeline.added_tokens);
  return pipeline;
}

}  // namespace

Tokenizer::Pipeline read_sentence_piece(const std::filesystem::path& path, const Field& config,
                                        bool lowercase) {
  const SentencePieceFile file(path);
  const std::filesystem::path folder = path.parent_path();
  const PieceSources sources{file, folder, config, lowercase};
  const std::string name = read_tokenizer_class(folder, config);
  if (name.empty() || name == plain_tokenizer_class) return plain_pieces(sources);
  if (name == "Llama" || name == "CodeLlama") return llama_pieces(sources, name == "CodeLlama");
  if (name == "Gemma") return gemma_pieces(sources);
  if (name == "XLMRoberta") return xlm_roberta_pieces(sources);
  if (name == "T5") return t5_pieces(sources);
  fail(
      "{}: {}Tokenizer is not supported without tokenizer.json; write one with transformers' "
      "AutoTokenizer.save_pretrained",
      file.place, name);
}

}  // namespace pestle::text
