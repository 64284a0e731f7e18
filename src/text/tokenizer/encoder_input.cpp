// A text or a pair in the post-processor's template, cut to a length.
#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "text/tokenizer/pipeline.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

using Ids = std::vector<TokenId>;

/// The first space from `offset` on that follows a letter or a digit, or else the end.
std::size_t next_word_end(std::string_view text, std::size_t offset) {
  for (offset = text.find(' ', offset); offset != std::string_view::npos;
       offset = text.find(' ', offset + 1)) {
    const char32_t last = unicode::code_at(text, unicode::previous_offset(text, offset));
    if (unicode::is_letter(last) || unicode::is_number(last)) return offset;
  }
  return text.size();
}

/// The ids of a text, of which no more is tokenized than is asked for.
class LazyIds {
 public:
  LazyIds(const Tokenizer& tokenizer, std::string_view text, bool may_stop_early)
      : tokenizer_(tokenizer), text_(text), may_stop_early_(may_stop_early) {
    utf8::require_valid(text, "the text to tokenize");
  }

  bool has_more_than(std::size_t count) {
    constexpr std::size_t ample_bytes_per_token = 6;
    while (ids_.size() <= count && read_ < text_.size()) {
      const std::size_t wanted =
          std::max((std::min(count, text_.size()) + 1) * ample_bytes_per_token, 2 * read_);
      read_ = may_stop_early_ ? next_word_end(text_, wanted) : text_.size();
      ids_ = tokenizer_.encode(text_.substr(0, read_), {.add_special_tokens = false});
    }
    return ids_.size() > count;
  }
  /// Those that have been found.
  const Ids& ids() const { return ids_; }

 private:
  const Tokenizer& tokenizer_;
  std::string_view text_;
  bool may_stop_early_;
  std::size_t read_ = 0;
  Ids ids_;
};

/// Reads about as much of the longer text as the shorter one has.
bool is_longer(LazyIds& first, LazyIds& second) {
  for (std::size_t count = second.ids().size(); second.has_more_than(count); count = second.ids().size()) {
    if (!first.has_more_than(count)) return false;
  }
  return first.has_more_than(second.ids().size());
}

/// How many ids each text may keep. The shorter stays whole if it needs at most half of the room.
std::array<std::size_t, 2> share(std::size_t room, LazyIds& first, LazyIds& second) {
  const std::size_t half = room / 2;
  if (!second.has_more_than(half)) return {room - second.ids().size(), second.ids().size()};
  if (!first.has_more_than(half)) return {first.ids().size(), room - first.ids().size()};
  if (room % 2 == 1 && is_longer(first, second)) return {half + 1, half};
  return {half, room - half};
}

}  // namespace

EncoderInput Tokenizer::encode_for_encoder(std::string_view first, std::optional<std::string_view> second,
                                           std::size_t max_ids) const {
  const std::vector<TemplateSlot>& slots =
      second ? pipeline_->post_processor.pair : pipeline_->post_processor.single;
  if (slots.empty()) fail("the tokenizer's post_processor has no template for a pair of texts");
  const std::size_t added = slots.size() - (second ? 2 : 1);
  if (max_ids < added)
    reject_argument("a context of {} cannot hold the {} tokens that the tokenizer adds", max_ids, added);

  const bool keeps_end = pipeline_->truncates_start;
  const bool may_stop_early = !keeps_end && pipeline_->treats_words_apart();
  std::array texts{LazyIds(*this, first, may_stop_early),
                   LazyIds(*this, second.value_or(""), may_stop_early)};
  const std::array<std::size_t, 2> shares = share(max_ids - added, texts[0], texts[1]);

  EncoderInput input;
  for (const TemplateSlot& slot : slots) {
    std::span<const TokenId> ids(&slot.id, 1);
    if (slot.id == TemplateSlot::first_text || slot.id == TemplateSlot::second_text) {
      const std::size_t index = slot.id == TemplateSlot::first_text ? 0 : 1;
      const bool is_cut = texts[index].has_more_than(shares[index]);
      ids = texts[index].ids();
      if (is_cut) ids = keeps_end ? ids.last(shares[index]) : ids.first(shares[index]);
      input.truncated = input.truncated || is_cut;
    }
    input.ids.insert(input.ids.end(), ids.begin(), ids.end());
    input.types.resize(input.ids.size(), slot.type);
  }
  return input;
}

}  // namespace pestle::text
