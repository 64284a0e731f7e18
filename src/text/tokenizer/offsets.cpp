// The normalizer tracks each byte's origin. Words are then found in its result, and tokens in their words.
#include "text/tokenizer/offsets.hpp"

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/work_watch.hpp"
#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/metaspace.hpp"
#include "text/tokenizer/pipeline.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

/// Whether its spaces become SentencePiece's mark, in whichever step.
bool marks_spaces(const Tokenizer::Pipeline& pipeline) {
  TrackedText sample{"a b"};
  pipeline.normalizer.apply(sample);
  std::string words;
  pipeline.pre_tokenizer.connect([&](const Segment& word) { words += word.text; })({sample.text});
  return words.find(space_mark) != std::string::npos;
}

struct TracedText {
  std::string_view text;
  std::span<const CharacterRange> origins;

  TracedText part(ByteRange range) const {
    return {text.substr(range.begin, range.end - range.begin),
            origins.subspan(range.begin, range.end - range.begin)};
  }
  CharacterRange origin() const { return {origins.front().begin, origins.back().end}; }
};

class Locator {
 public:
  explicit Locator(const Tokenizer::Pipeline& pipeline)
      : pipeline_(pipeline), model_(pipeline.model->encoder(nullptr, SIZE_MAX)) {}

  LocatedIds locate(std::string_view text) && {
    check_work(text.size() * sizeof(CharacterRange));
    std::vector<CharacterRange> origins(text.size());
    std::uint32_t characters = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (!utf8::is_continuation(text[at])) ++characters;
      origins[at] = {characters - 1, characters};
    }
    const Segment whole{text, text.empty() ? 0 : unicode::next_offset(text, 0)};
    split(AddedTokens::Pass::raw, {text, origins}, [&](ByteRange range) {
      const Segment segment = whole.slice(range.begin, range.end);
      TrackedText normalized{.text = std::string(segment.text),
                             .lead = segment.lead,
                             .origins = {origins.begin() + range.begin, origins.begin() + range.end}};
      pipeline_.normalizer.apply(normalized);
      const TracedText traced{normalized.text, normalized.origins};
      split(AddedTokens::Pass::normalized, traced, [&](ByteRange part) {
        add_words(Segment{normalized.text, normalized.lead}.slice(part.begin, part.end), traced.part(part));
      });
    });
    return std::move(found_);
  }

 private:
  bool is_mark(std::string_view text, std::size_t at) const {
    return marks_spaces_ && text.substr(at).starts_with(space_mark);
  }

  std::string with_plain_spaces(std::string_view text) const {
    std::string plain;
    for (std::size_t at = 0; at < text.size(); at += is_mark(text, at) ? space_mark.size() : 1)
      plain += is_mark(text, at) ? ' ' : text[at];
    return plain;
  }

  /// An added token covers the spaces that it strips.
  void split(AddedTokens::Pass pass, const TracedText& traced,
             const std::function<void(ByteRange)>& on_text) {
    std::size_t done = 0;
    const auto on_stretch = [&](ByteRange range) {
      on_text(range);
      done = range.end;
    };
    pipeline_.added_tokens.split(pass, traced.text, {}, nullptr, on_stretch, [&](TokenId id) {
      const AddedTokens::Entry& entry = *pipeline_.added_tokens.find(id);
      const std::size_t found = traced.text.find(entry.text, done);
      // It may be a space that the token before it has stripped.
      const std::size_t begin = std::min(done, traced.text.size() - 1);
      done = found == std::string_view::npos ? begin + 1 : found + entry.text.size();
      if (entry.token.strips_right) done = unicode::skip_spaces(traced.text, done);
      add(id, traced.part({begin, done}), " \t\n\r");
    });
  }

  void add_words(const Segment& segment, const TracedText& traced) {
    std::vector<CharacterRange> origins;
    for (std::size_t at = 0; at < traced.text.size(); at += is_mark(traced.text, at) ? space_mark.size() : 1)
      origins.push_back(traced.origins[at]);
    const std::string text = with_plain_spaces(traced.text);
    std::size_t done = 0;
    pipeline_.pre_tokenizer.connect([&](const Segment& word) {
      check_work(found_.ids.size() * sizeof(CharacterRange));
      const std::string plain = with_plain_spaces(word.text);
      // The pre-tokenizer may have put a space before the word, and dropped what parted it from the last.
      const bool is_verbatim = std::string_view(text).substr(done).starts_with(plain) && !drops_spaces_;
      const std::size_t added = plain.starts_with(' ') && !is_verbatim ? 1 : 0;
      const std::size_t begin = text.find(std::string_view(plain).substr(added), done);
      if (begin >= text.size()) fail("this tokenizer's pre_tokenizer hides where its tokens lie in the text");
      done = begin + plain.size() - added;
      std::vector<CharacterRange> own(added, origins[begin]);
      own.insert(own.end(), origins.begin() + begin, origins.begin() + done);
      add_word(word.text, {plain, own});
    })(segment);
  }

  /// The part of a word that a token stands for, with plain spaces.
  std::string piece_of(TokenId id) const {
    const std::string_view token = pipeline_.model->vocabulary().token(id).value_or("");
    std::string bytes;
    if (is_byte_level_) unspell_bytes(token, bytes);
    return with_plain_spaces(is_byte_level_ ? bytes : token);
  }

  /// How much of `rest` the first of `ids` takes, if others follow it.
  std::size_t length_of(std::span<const TokenId> ids, std::string_view rest) const {
    const std::string piece = piece_of(ids[0]);
    if (rest.starts_with(piece)) return piece.size();
    if (piece.starts_with("##") && rest.starts_with(piece.substr(2))) return piece.size() - 2;
    if (is_byte_level_ || piece.starts_with("<0x")) return 1;
    // An unknown token reaches to the next known one.
    const std::size_t character = unicode::next_offset(rest, 0);
    const std::size_t next = rest.find(piece_of(ids[1]), character);
    return next == std::string_view::npos ? character : next;
  }

  void add_word(std::string_view word, const TracedText& plain) {
    std::string spelled;
    if (is_byte_level_) spell_bytes(word, spelled);
    std::vector<TokenId> ids;
    model_->encode(is_byte_level_ ? spelled : word, ids);
    std::size_t done = 0;
    for (std::span<const TokenId> rest = ids; !rest.empty(); rest = rest.subspan(1)) {
      // The bytes of a mark, as tokens of their own, are more than those of its space.
      const std::size_t begin = std::min(done, plain.text.size() - 1);
      done = rest.size() == 1 ? plain.text.size()
                              : begin + std::max<std::size_t>(1, length_of(rest, plain.text.substr(begin)));
      const TracedText piece = plain.part({begin, done});
      // Trimming sees a token as it is spelled, so neither a mark nor a byte's letter is blank, but for a
      // space's.
      add(rest[0], piece, is_byte_level_ ? " " : "\t\n\r");
    }
  }

  void add(TokenId id, const TracedText& traced, std::string_view blanks) {
    const std::string_view piece = traced.text;
    CharacterRange offsets = traced.origin();
    if (const PostProcessor& settings = pipeline_.post_processor; settings.trims_offsets) {
      auto leading = static_cast<std::uint32_t>(std::min(piece.find_first_not_of(blanks), piece.size()));
      const auto trailing = static_cast<std::uint32_t>(piece.size() - (piece.find_last_not_of(blanks) + 1));
      if (settings.expects_prefix_space && offsets.begin == 0 && leading == 1) leading = 0;
      offsets.begin = std::min(offsets.begin + leading, offsets.end);
      if (offsets.end >= trailing) offsets.end = std::max(offsets.end - trailing, offsets.begin);
    }
    found_.ids.push_back(id);
    found_.offsets.push_back(offsets);
  }

  const Tokenizer::Pipeline& pipeline_;
  std::unique_ptr<Model::Encoder> model_;
  const bool is_byte_level_ = pipeline_.pre_tokenizer.leaves_bytes_to_spell();
  const bool drops_spaces_ = pipeline_.pre_tokenizer.drops_spaces();
  const bool marks_spaces_ = marks_spaces(pipeline_);
  LocatedIds found_;
};

}  // namespace

LocatedIds locate_ids(const Tokenizer::Pipeline& pipeline, std::string_view text) {
  return Locator(pipeline).locate(text);
}

}  // namespace pestle::text
