#include "text/tokenizer/bpe.hpp"

#include <algorithm>
#include <array>
#include <bitset>
#include <mutex>
#include <utility>

#include "base/error.hpp"
#include "text/tokenizer/byte_tokens.hpp"
#include "text/tokenizer/merges.hpp"
#include "text/tokenizer/metaspace.hpp"
#include "text/tokenizer/token_file.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

/// Turns merges as they are written into ids.
class MergeReader {
 public:
  MergeReader(const Vocabulary& vocabulary, std::size_t prefix_size, std::size_t expected_count,
              std::string place)
      : vocabulary_(vocabulary), prefix_size_(prefix_size), place_(std::move(place)) {
    merges_.reserve(expected_count);
  }

  void add(std::string_view left, std::string_view right) {
    const auto id_of = [&](std::string_view token) {
      const std::optional<TokenId> id = vocabulary_.find(token);
      if (!id)
        fail(R"({}: the merge of "{}" and "{}" needs "{}", which is not in the vocabulary)", place_, left,
             right, token);
      return *id;
    };
    // A trainer numbers tokens in the order of their merges, so the result can mostly be guessed.
    const TokenId guess = merges_.empty() ? 0 : merges_.back().result + 1;
    const std::string_view tail = right.substr(std::min(prefix_size_, right.size()));
    const std::optional<std::string_view> guessed = vocabulary_.token(guess);
    const bool is_right = guessed && guessed->starts_with(left) && guessed->substr(left.size()) == tail;
    merges_.push_back(
        {id_of(left), id_of(right), is_right ? guess : id_of(joined_.assign(left).append(tail))});
  }

  MergeTable finish() { return MergeTable(std::move(merges_)); }

 private:
  const Vocabulary& vocabulary_;
  std::size_t prefix_size_;
  std::string place_;
  std::vector<Merge> merges_;
  std::string joined_;
};

class Bpe final : public Model {
 public:
  Bpe(Vocabulary vocabulary, MergeTable merges, BpeOptions options, std::string place)
      : options_(std::move(options)),
        place_(std::move(place)),
        vocabulary_(std::move(vocabulary)),
        merges_(std::move(merges)),
        byte_tokens_(vocabulary_, options_.byte_fallback) {
    for (char32_t code = 0; code < small_characters_.size(); ++code) {
      std::string character;
      utf8::append(character, code);
      small_characters_[code] = vocabulary_.find(character);
    }
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }
  std::unique_ptr<Encoder> encoder(TokenFilter is_reserved, std::size_t max_ids) const override {
    return std::make_unique<BpeEncoder>(*this, std::move(is_reserved), max_ids);
  }

  /// No merge has crossed the start of a token, so what is before it has had no effect.
  bool starts_afresh(TokenId /*id*/) const override { return true; }

  /// No merge can cross a space mark if no token has that mark after the byte that precedes it here.
  std::size_t independent_prefix(std::string_view word) const override {
    if (options_.ignore_merges || has_affixes() || !vocabulary_.find(space_mark)) return word.size();
    std::call_once(joiners_found_, [this] { find_joiners(); });
    for (std::size_t mark = word.find(space_mark, 1); mark != std::string_view::npos;
         mark = word.find(space_mark, mark + 1)) {
      const std::size_t previous = unicode::previous_offset(word, mark);
      if (!joiners_[static_cast<unsigned char>(word[mark - 1])] &&
          find_character(word.substr(previous, mark - previous))) {
        return mark;
      }
    }
    return word.size();
  }

 private:
  class BpeEncoder final : public Encoder {
   public:
    BpeEncoder(const Bpe& model, TokenFilter is_reserved, std::size_t max_ids)
        : model_(model), is_reserved_(std::move(is_reserved)), max_ids_(max_ids), merger_(model.merges_) {}

    std::size_t encode(std::string_view word, std::vector<TokenId>& ids) override {
      const auto whole = model_.options_.ignore_merges ? model_.vocabulary_.find(word) : std::nullopt;
      if (whole && !is_reserved(*whole)) {
        ids.push_back(*whole);
        return 0;
      }
      if (word.size() > max_ids_ && overflows(word, ids)) return 0;
      const std::size_t start = ids.size();
      const std::size_t dropped = model_.append_symbols(word, ids, scratch_);
      ids.resize(start + merger_.merge(std::span(ids).subspan(start)));
      if (std::any_of(ids.begin() + start, ids.end(), [this](TokenId id) { return is_reserved(id); })) {
        // Few vocabularies can reach a special token by merging; such a word stays as single characters.
        ids.resize(start);
        model_.append_symbols(word, ids, scratch_);
      }
      return dropped;
    }

   private:
    /// Whether some start of `word` is sure to have too many ids. If so, its symbols are appended.
    bool overflows(std::string_view word, std::vector<TokenId>& ids) {
      const std::size_t start = ids.size();
      for (std::size_t size = max_ids_ + 1; size < word.size();) {
        size = std::min(size * 4, word.size());
        while (size < word.size() && utf8::is_continuation(word[size])) ++size;
        model_.append_symbols(word.substr(0, size), ids, scratch_);
        if (model_.fewest_ids(std::span(ids).subspan(start)) > max_ids_) return true;
        ids.resize(start);
      }
      return false;
    }

    bool is_reserved(TokenId id) const {
      return is_reserved_ && is_reserved_(id) &&
             model_.vocabulary_.token(id) != model_.options_.unknown_token;
    }

    const Bpe& model_;
    TokenFilter is_reserved_;
    std::size_t max_ids_;
    Merger merger_;
    std::string scratch_;
  };

  bool has_affixes() const { return !options_.continuing_prefix.empty() || !options_.final_suffix.empty(); }

  std::optional<TokenId> find_character(std::string_view character) const {
    const char32_t code = unicode::code_at(character, 0);
    return code < small_characters_.size() ? small_characters_[code] : vocabulary_.find(character);
  }

  /// Appends the ids that merging starts from, and returns how many characters have none.
  std::size_t append_symbols(std::string_view word, std::vector<TokenId>& ids, std::string& scratch) const {
    const bool affixes = has_affixes();
    std::size_t dropped = 0;
    // As in the reference, an unknown token waits for the next known character, so byte tokens overtake it.
    bool unknown_waits = false;
    for (std::size_t begin = 0, end = 0; begin < word.size(); begin = end) {
      end = unicode::next_offset(word, begin);
      std::string_view symbol = word.substr(begin, end - begin);
      if (affixes) {
        scratch.assign(begin > 0 ? options_.continuing_prefix : std::string_view()).append(symbol);
        symbol = scratch.append(end == word.size() ? options_.final_suffix : std::string_view());
      }
      if (const std::optional<TokenId> id = affixes ? vocabulary_.find(symbol) : find_character(symbol)) {
        if (std::exchange(unknown_waits, false)) ids.push_back(unknown_id());
        ids.push_back(*id);
      } else if (byte_tokens_.append(symbol, ids)) {
        continue;
      } else if (!options_.unknown_token) {
        ++dropped;
      } else if (std::exchange(unknown_waits, true) && !options_.fuse_unknown) {
        ids.push_back(unknown_id());
      }
    }
    if (unknown_waits) ids.push_back(unknown_id());
    return dropped;
  }

  /// No word that starts with `symbols` has fewer ids. One id may reach beyond them, and each of the others
  /// holds no more of them than the longest token that their bytes can spell.
  std::size_t fewest_ids(std::span<const TokenId> symbols) const {
    std::vector<bool> is_symbol(vocabulary_.id_limit());
    for (const TokenId id : symbols) is_symbol[id] = true;
    const auto token = [this](std::size_t id) {
      return vocabulary_.token(static_cast<TokenId>(id)).value_or("");
    };
    std::bitset<256> bytes;
    for (std::size_t id = 0; id < is_symbol.size(); ++id) {
      if (!is_symbol[id]) continue;
      for (const unsigned char byte : token(id)) bytes.set(byte);
    }
    std::size_t longest = 1;
    std::size_t longest_of_all = 0;
    for (std::size_t id = 0; id < is_symbol.size(); ++id) {
      longest_of_all = std::max(longest_of_all, token(id).size());
      if (std::ranges::all_of(token(id), [&](unsigned char byte) { return bytes[byte]; }))
        longest = std::max(longest, token(id).size());
    }
    return (symbols.size() - std::min(symbols.size(), longest_of_all)) / longest;
  }

  /// Looked up only when needed: byte-level files often name an unknown token that they lack and never use.
  TokenId unknown_id() const {
    const std::string token = options_.unknown_token.value_or("");
    const std::optional<TokenId> id = vocabulary_.find(token);
    if (!id) fail("{}: the text needs the unk_token \"{}\", which is not in the vocabulary", place_, token);
    return *id;
  }

  void find_joiners() const {
    for (std::size_t id = 0; id < vocabulary_.id_limit(); ++id) {
      const std::string_view token = vocabulary_.token(static_cast<TokenId>(id)).value_or("");
      for (std::size_t mark = token.find(space_mark, 1); mark != std::string_view::npos;
           mark = token.find(space_mark, mark + 1)) {
        joiners_.set(static_cast<unsigned char>(token[mark - 1]));
      }
    }
  }

  BpeOptions options_;
  std::string place_;
  Vocabulary vocabulary_;
  MergeTable merges_;
  /// The characters below U+0180, among them the whole byte-level alphabet.
  std::array<std::optional<TokenId>, 0x180> small_characters_;
  ByteTokens byte_tokens_;
  /// The bytes that precede a space mark within some token.
  mutable std::bitset<256> joiners_;
  mutable std::once_flag joiners_found_;
};

}  // namespace

std::unique_ptr<const Model> make_bpe(Vocabulary vocabulary, std::vector<Merge> merges, BpeOptions options,
                                      std::string place) {
  return std::make_unique<Bpe>(std::move(vocabulary), MergeTable(std::move(merges)), std::move(options),
                               std::move(place));
}

std::unique_ptr<const Model> read_bpe(const Field& model) {
  if (const auto dropout = model.find("dropout"); dropout && dropout->number() != 0) {
    dropout->reject("dropout makes the ids random, which only training needs; set it to null");
  }
  BpeOptions options{
      .continuing_prefix = std::string(model.string("continuing_subword_prefix", "")),
      .final_suffix = std::string(model.string("end_of_word_suffix", "")),
      .fuse_unknown = model.flag("fuse_unk", false),
      .byte_fallback = model.flag("byte_fallback", false),
      .ignore_merges = model.flag("ignore_merges", false),
  };
  if (const auto unknown = model.find("unk_token")) options.unknown_token = unknown->string();

  const Field merges = model["merges"];
  Vocabulary vocabulary(model["vocab"]);
  MergeReader reader(vocabulary, options.continuing_prefix.size(), merges.size(), merges.place());
  merges.for_each_merge([&](std::string_view left, std::string_view right) { reader.add(left, right); });
  return std::make_unique<Bpe>(std::move(vocabulary), reader.finish(), std::move(options), model.place());
}

std::unique_ptr<const Model> read_bpe(Vocabulary vocabulary, std::span<const std::string_view> merges,
                                      BpeOptions options, const std::string& place) {
  MergeReader reader(vocabulary, 0, merges.size(), place);
  for (const std::string_view line : merges) {
    const auto merge = split_merge(line);
    if (!merge) fail("{}: {:?} must be two tokens with a space between them", place, line.substr(0, 100));
    reader.add(merge->first, merge->second);
  }
  return std::make_unique<Bpe>(std::move(vocabulary), reader.finish(), std::move(options), place);
}

std::unique_ptr<const Model> read_bpe(const std::filesystem::path& vocabulary_file,
                                      const std::filesystem::path& merges_file) {
  const TokenFile merges(merges_file);
  Vocabulary vocabulary(Field::read(vocabulary_file));
  MergeReader reader(vocabulary, 0, vocabulary.count(), merges_file.string());
  std::size_t number = 0;
  for (std::string_view line : merges.lines()) {
    ++number;
    // The byte-level alphabet has no white space, so any at a line's ends is the editor's.
    line = line.substr(0, unicode::skip_spaces_backward(line, line.size(), 0));
    line.remove_prefix(unicode::skip_spaces(line, 0));
    if (line.empty() || line.starts_with("#version")) continue;
    const auto merge = split_merge(line);
    if (!merge)
      fail("{}: line {} must be two tokens with a space between them", merges_file.string(), number);
    reader.add(merge->first, merge->second);
  }
  return std::make_unique<Bpe>(std::move(vocabulary), reader.finish(), BpeOptions{},
                               vocabulary_file.string());
}

}  // namespace pestle::text
