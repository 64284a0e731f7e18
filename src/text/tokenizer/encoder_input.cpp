#include "text/tokenizer/encoder_input.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.hpp"
#include "text/tokenizer/offsets.hpp"
#include "text/tokenizer/pipeline.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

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

std::size_t next_word_end(std::string_view text, std::size_t offset) {
  for (offset = text.find(' ', offset); offset != std::string_view::npos;
       offset = text.find(' ', offset + 1)) {
    const char32_t last = unicode::code_at(text, unicode::previous_offset(text, offset));
    if (unicode::is_letter(last) || unicode::is_number(last)) return offset;
  }
  return text.size();
}

LazyIds::LazyIds(const Tokenizer& tokenizer, const Tokenizer::Pipeline& pipeline, std::string_view text)
    : tokenizer_(&tokenizer),
      text_(text),
      may_stop_early_(!pipeline.truncates_start && pipeline.treats_words_apart()) {
  utf8::require_valid(text, "the text to tokenize");
}

bool LazyIds::has_more_than(std::size_t count) {
  constexpr std::size_t ample_bytes_per_token = 6;
  while (found_.size() <= count && read_ < text_.size()) {
    const std::size_t wanted =
        std::max((std::min(count, text_.size()) + 1) * ample_bytes_per_token, 2 * read_);
    read_ = may_stop_early_ ? next_word_end(text_, wanted) : text_.size();
    found_ = tokenizer_->encode(text_.substr(0, read_), {.add_special_tokens = false});
  }
  return ids().size() > count;
}

EncoderInput fill_template(const Tokenizer::Pipeline& pipeline, LazyIds first, std::optional<LazyIds> second,
                           std::size_t max_ids) {
  const std::vector<TemplateSlot>& slots =
      second ? pipeline.post_processor.pair : pipeline.post_processor.single;
  if (slots.empty()) fail("the tokenizer's post_processor has no template for a pair of texts");
  const std::size_t added = slots.size() - (second ? 2 : 1);
  if (max_ids < added)
    reject_argument("a context of {} cannot hold the {} tokens that the tokenizer adds", max_ids, added);

  const bool keeps_end = pipeline.truncates_start;
  std::array texts{std::move(first), std::move(second).value_or(LazyIds())};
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

EncoderInput Tokenizer::encode_for_encoder(std::string_view first, std::optional<std::string_view> second,
                                           std::size_t max_ids) const {
  const auto lazily = [this](std::string_view text) { return LazyIds(*this, *pipeline_, text); };
  return fill_template(*pipeline_, lazily(first), second ? std::optional(lazily(*second)) : std::nullopt,
                       max_ids);
}

EncoderInput Tokenizer::encode_with_offsets(std::string_view text, std::size_t max_ids) const {
  LazyIds lazy(*this, *pipeline_, text);
  lazy.has_more_than(max_ids);
  const LocatedIds located = locate_ids(*pipeline_, lazy.text_read());
  EncoderInput input = fill_template(*pipeline_, LazyIds(located.ids), std::nullopt, max_ids);
  const std::vector<TemplateSlot>& slots = pipeline_->post_processor.single;
  const auto kept = std::ssize(input.ids) - (std::ssize(slots) - 1);
  const auto first = pipeline_->truncates_start ? located.offsets.end() - kept : located.offsets.begin();
  input.offsets.assign(first, first + kept);
  input.first_located = std::ranges::find(slots, TemplateSlot::first_text, &TemplateSlot::id) - slots.begin();
  return input;
}

}  // namespace pestle::text
