#include "text/tokenizer/gguf_tokenizer.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "formats/gguf/shards.hpp"
#include "formats/gguf/vocabulary.hpp"
#include "text/tokenizer/bpe.hpp"
#include "text/tokenizer/metaspace.hpp"
#include "text/tokenizer/piece_steps.hpp"
#include "text/tokenizer/precompiled.hpp"
#include "text/tokenizer/scanners.hpp"
#include "text/tokenizer/unigram.hpp"
#include "text/tokenizer/word_piece.hpp"

namespace pestle::text {
namespace {

using gguf::TokenKind;

/// Finding a piece's merges takes the square of its length.
constexpr std::size_t max_gguf_token_bytes = 2048;

/// Words that change case are split there. OpenAI's pattern also keeps contractions, and three digits,
/// together.
std::string cased_pattern(std::string_view contraction, std::string_view digits) {
  return fmt::format(R"([^\r\n\p{{L}}\p{{N}}]?{0}*{1}+{2}|[^\r\n\p{{L}}\p{{N}}]?{0}+{1}*{2}|\p{{N}}{3}|)"
                     R"( ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
                     R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", contraction,
                     digits);
}

/// How byte-level BPE cuts a text into words.
struct WordSplit {
  std::vector<std::string_view> names;
  std::string pattern;  ///< Empty for GPT-2's.
  bool ignores_merges = false;
  bool usually_adds_bos = false;
  bool composes = false;
  bool parts_digits = false;
  std::vector<std::string_view> earlier_patterns;
};

std::vector<WordSplit> word_splits() {
  return {
      {.names = {"gpt-2", "phi-2", "roberta-bpe", "granite-docling"}},
      {.names = {"smollm", "starcoder", "refact"}, .parts_digits = true},
      {{"llama-bpe", "llama3", "llama-v3"}, std::string(llama3_pattern), true, true},
      {{"lfm2"}, std::string(llama3_pattern), true, true},
      {.names = {"deepseek-v3"},
       .pattern = R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+|)"
                  R"( ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
       .earlier_patterns = {R"(\p{N}{1,3})", "[\u4e00-\u9fa5\u3040-\u30ff]+"}},
      {{"smaug-bpe", "glm4"}, std::string(llama3_pattern), true},
      {{"dbrx"}, std::string(llama3_pattern)},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .pattern = std::string(qwen2_pattern), .composes = true},
      {.names = {"qwen35"}, .pattern = std::string(qwen3_5_pattern), .composes = true},
      {{"tekken", "pixtral"}, cased_pattern("", ""), true, true},
      {{"gpt-4o"}, cased_pattern("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "{1,3}"), true},
  };
}

class GgufTokenizer {
 public:
  GgufTokenizer(const std::filesystem::path& path, bool lowercase)
      : header_(gguf::read_first_shard(path)),
        tokens_(header_),
        place_(path.string()),
        lowercase_(lowercase) {
    if (tokens_.texts.empty()) reject("tokens", "is missing, so the file has no tokenizer");
    for (const std::string_view text : tokens_.texts) {
      if (text.size() > max_gguf_token_bytes)
        reject("tokens", fmt::format("has a token over the limit of {} bytes", max_gguf_token_bytes));
      if (utf8::find_invalid(text) != std::string_view::npos)
        reject("tokens", "has a token that is not UTF-8");
    }
  }

  Tokenizer::Pipeline read() const {
    const auto kind = header_.metadata().get<std::string>(key("model"));
    Tokenizer::Pipeline pipeline = kind == "gpt2"     ? byte_level()
                                   : kind == "llama"  ? sentence_pieces()
                                   : kind == "gemma4" ? merged_pieces()
                                   : kind == "bert"   ? word_pieces()
                                                      : unigram(kind);
    header_.file()->require_unchanged();
    return pipeline;
  }

 private:
  static std::string key(std::string_view name) { return fmt::format("tokenizer.ggml.{}", name); }
  [[noreturn]] void reject(std::string_view name, std::string_view problem) const {
    header_.metadata().reject(key(name), problem);
  }
  bool flag(std::string_view name, bool fallback) const {
    return header_.metadata().get(key(name), fallback);
  }

  std::optional<std::string> unknown_token() const {
    const auto first = std::ranges::find(tokens_.kinds, TokenKind::unknown);
    if (const std::optional<TokenId> id = tokens_.named("unknown")) return std::string(tokens_.texts[*id]);
    if (first == tokens_.kinds.end()) return std::nullopt;
    return std::string(tokens_.texts[first - tokens_.kinds.begin()]);
  }

  /// Without the names that the converter makes up for ids that have no token.
  Vocabulary vocabulary() const {
    std::size_t count = tokens_.texts.size();
    while (count > 1 && tokens_.kinds[count - 1] == TokenKind::unused &&
           tokens_.texts[count - 1].starts_with("[PAD"))
      --count;
    return Vocabulary(std::span(tokens_.texts).first(count));
  }

  std::vector<double> scores() const {
    std::vector<double> listed = header_.numbers(key("scores"));
    if (listed.empty()) listed.resize(tokens_.texts.size());
    if (listed.size() != tokens_.texts.size() ||
        std::ranges::any_of(listed, [](double score) { return std::isnan(score); }))
      reject("scores", "must have a number for each token");
    return listed;
  }

  std::vector<AddedToken> added_tokens() const {
    std::vector<AddedToken> added;
    for (TokenId id = 0; id < std::ssize(tokens_.texts); ++id) {
      const TokenKind kind = tokens_.kinds[id];
      if (kind == TokenKind::control || kind == TokenKind::unknown || kind == TokenKind::user_defined)
        added.push_back({std::string(tokens_.texts[id]), id, kind != TokenKind::user_defined});
    }
    return added;
  }

  Tokenizer::Pipeline assemble(const Json& steps, std::unique_ptr<const Model> model, bool usually_adds_bos,
                               const std::vector<AddedToken>& added,
                               NormalizerStep character_map = {}) const {
    Tokenizer::Pipeline pipeline = Tokenizer::Pipeline::assemble(
        Field::parse(steps.dump(), place_), std::move(model), added, lowercase_, std::move(character_map));
    pipeline.post_processor = PostProcessor::around_each(
        flag("add_bos_token", usually_adds_bos) ? tokens_.named("bos") : std::nullopt,
        flag("add_eos_token", false) ? tokens_.named("eos") : std::nullopt);
    return pipeline;
  }

  WordSplit word_split() const {
    // Files from before that key get it wrong for most models, so nothing is guessed.
    const auto name = header_.metadata().get<std::string>(key("pre"), "default");
    std::vector<std::string_view> known;
    for (const WordSplit& split : word_splits()) {
      if (std::ranges::count(split.names, name) > 0) return split;
      known.insert(known.end(), split.names.begin(), split.names.end());
    }
    if (name == "default")
      reject("pre", "does not say how to split a text; use a file from a newer converter");
    reject("pre", fmt::format("is {:?}, which is not supported; supported ones are {}", name,
                              fmt::join(known, ", ")));
  }

  std::unique_ptr<const Model> listed_bpe(const BpeOptions& options) const {
    if (header_.keys_starting_with(key("merges")).empty())
      reject("merges", "is missing; use a file from a newer converter");
    return read_bpe(vocabulary(), header_.texts(key("merges")), options,
                    fmt::format("{}: \"{}\"", place_, key("merges")));
  }

  Tokenizer::Pipeline byte_level() const {
    const WordSplit split = word_split();
    Json splitters = Json::array();
    if (split.parts_digits) splitters.push_back({{"type", "Digits"}, {"individual_digits", true}});
    for (const std::string_view pattern : split.earlier_patterns)
      splitters.push_back({{"type", "Split"}, {"pattern", {{"Regex", pattern}}}});
    if (!split.pattern.empty())
      splitters.push_back({{"type", "Split"}, {"pattern", {{"Regex", split.pattern}}}});
    splitters.push_back({{"type", "ByteLevel"},
                         {"add_prefix_space", flag("add_space_prefix", false)},
                         {"use_regex", split.pattern.empty()}});
    const Json steps{{"normalizer", flag("normalizer.nfc", split.composes) ? Json{{"type", "NFC"}} : Json()},
                     {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", splitters}}},
                     {"decoder", {{"type", "ByteLevel"}}}};
    return assemble(steps, listed_bpe({.ignore_merges = split.ignores_merges}), split.usually_adds_bos,
                    added_tokens());
  }

  static Json piece_steps(bool has_prefix) {
    return {{"pre_tokenizer", metaspace_step(prepend_scheme(has_prefix, false), false)},
            {"decoder", {{"type", "Sequence"}, {"decoders", piece_decoders(true, has_prefix)}}}};
  }

  /// SentencePiece's pieces, with a list of merges in place of scores.
  Tokenizer::Pipeline merged_pieces() const {
    return assemble(piece_steps(flag("add_space_prefix", false)),
                    listed_bpe({.unknown_token = unknown_token(), .byte_fallback = true}), true,
                    added_tokens());
  }

  Tokenizer::Pipeline sentence_pieces() const {
    const std::vector<double> own_scores = scores();
    std::vector<TokenId> ranked;
    for (TokenId id = 0; id < std::ssize(tokens_.texts); ++id) {
      if (tokens_.kinds[id] == TokenKind::normal) ranked.push_back(id);
    }
    std::ranges::stable_sort(ranked, std::greater{}, [&](TokenId id) { return own_scores[id]; });
    std::vector<AddedToken> added = added_tokens();
    // The file does not record that Phi-3's own tokens take the white space after them.
    if (header_.metadata().says("general.architecture", "phi3")) {
      for (AddedToken& token : added)
        token.strips_right =
            token.content != "<unk>" && token.content != "<s>" && token.content != "<|endoftext|>";
    }
    return assemble(piece_steps(flag("add_space_prefix", true)),
                    bpe_of_pieces(vocabulary(), ranked,
                                  {.unknown_token = unknown_token(), .byte_fallback = true}, place_),
                    true, added);
  }

  TokenId required(std::string_view name, std::string_view other_name) const {
    if (const std::optional<TokenId> id = tokens_.named(name)) return *id;
    if (const std::optional<TokenId> id = tokens_.named(other_name)) return *id;
    reject(fmt::format("{}_token_id", name), "is missing");
  }

  /// The converter marks a word's first piece, where BERT marks the others.
  Tokenizer::Pipeline word_pieces() const {
    Vocabulary pieces(tokens_.texts.size());
    std::vector<AddedToken> added = added_tokens();
    for (TokenId id = 0; id < std::ssize(tokens_.texts); ++id) {
      const std::string_view text = tokens_.texts[id];
      const bool is_marked = text.starts_with(space_mark);
      const bool continues = !is_marked && tokens_.kinds[id] == TokenKind::normal;
      pieces.add(std::string(continues ? "##" : "").append(text.substr(is_marked ? space_mark.size() : 0)),
                 id);
    }
    for (AddedToken& token : added) token.content = pieces.token(token.wanted_id.value()).value_or("");
    const bool lowercases = flag("normalizer.lowercase", true);
    const Json steps{{"normalizer",
                      {{"type", "BertNormalizer"},
                       {"lowercase", lowercases},
                       {"strip_accents", flag("normalizer.strip_accents", lowercases)}}},
                     {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
                     {"decoder", {{"type", "WordPiece"}}}};
    Tokenizer::Pipeline pipeline = assemble(
        steps, make_word_piece(std::move(pieces), unknown_token().value_or("[UNK]"), place_), false, added);
    pipeline.post_processor = PostProcessor::bert(required("cls", "bos"), required("seperator", "eos"));
    return pipeline;
  }

  /// XLM-R's.
  Tokenizer::Pipeline unigram(const std::string& kind) const {
    if (kind != "t5")
      reject("model", fmt::format("is {:?}; supported ones are gpt2, llama, bert and t5", kind));
    const Json metaspace = metaspace_step(prepend_scheme(flag("add_space_prefix", true), true), true);
    const Json steps{
        {"pre_tokenizer",
         {{"type", "Sequence"}, {"pretokenizers", {Json{{"type", "WhitespaceSplit"}}, metaspace}}}},
        {"decoder", metaspace}};
    const std::string_view table = header_.bytes(key("precompiled_charsmap"));
    return assemble(
        steps, make_unigram(tokens_.texts, scores(), {.unknown_id = required("unknown", "unknown")}, place_),
        true, added_tokens(),
        table.empty() ? NormalizerStep() : map_by_table(table, place_ + ": precompiled_charsmap"));
  }

  gguf::Header header_;
  gguf::TokenList tokens_;
  std::string place_;
  bool lowercase_;
};

}  // namespace

Tokenizer::Pipeline read_gguf_tokenizer(const std::filesystem::path& path, bool lowercase) {
  return GgufTokenizer(path, lowercase).read();
}

}  // namespace pestle::text
