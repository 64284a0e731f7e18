#include "text/tokenizer/shared_text.hpp"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "base/utf8.hpp"
#include "text/tokenizer/encoder_input.hpp"
#include "text/tokenizer/pipeline.hpp"

namespace pestle::text {

SharedText::SharedText(Tokenizer tokenizer, std::string text)
    : tokenizer_(std::move(tokenizer)),
      text_(std::move(text)),
      ids_(tokenizer_.encode(text_, {.add_special_tokens = false})) {
  if (text_.size() <= short_bytes) return;
  // In a run of one character, only a tail that starts where a token does agrees with the whole.
  constexpr std::size_t longest_run_token = 128;
  const std::size_t latest = text_.size() - short_bytes / 2;
  for (std::size_t start = latest; changeable_ids_ == 0 && start >= latest - longest_run_token; --start) {
    if (!utf8::is_continuation(text_[start])) cut_tail(start);
  }
}

void SharedText::cut_tail(std::size_t start) {
  const Tokenizer::Pipeline& pipeline = *tokenizer_.pipeline_;
  tail_ = text_.substr(start);
  tail_ids_ = tokenizer_.encode(tail_, {.add_special_tokens = false});
  const auto agreeing_from =
      std::mismatch(tail_ids_.rbegin(), tail_ids_.rend(), ids_.rbegin(), ids_.rend()).first.base();
  const bool has_word_end = pipeline.treats_words_apart() && next_word_end(tail_, 1) < tail_.size();
  const auto starts_afresh = [&](TokenId id) { return has_word_end || pipeline.model->starts_afresh(id); };
  changeable_ids_ = tail_ids_.end() - std::find_if(agreeing_from, tail_ids_.end(), starts_afresh);
  // Spaces that give no ids still part the words around them.
  if (tail_ids_.empty() && tail_.find(' ') != std::string::npos && pipeline.treats_words_apart())
    changeable_ids_ = 1;
}

EncoderInput SharedText::paired_with(std::string_view second, std::size_t max_ids) const {
  const Tokenizer::Pipeline& pipeline = *tokenizer_.pipeline_;
  return fill_template(pipeline, LazyIds(ids_), LazyIds(tokenizer_, pipeline, second), max_ids);
}

EncoderInput SharedText::followed_by(std::string_view rest, std::size_t max_ids) const {
  const Tokenizer::Pipeline& pipeline = *tokenizer_.pipeline_;
  if (changeable_ids_ > 0) {
    utf8::require_valid(rest, "the text to tokenize");
    if (const auto ids = spliced_ids(rest, max_ids))
      return fill_template(pipeline, LazyIds(*ids), std::nullopt, max_ids);
  }
  return tokenizer_.encode_for_encoder(text_ + std::string(rest), std::nullopt, max_ids);
}

/// The text's own ids up to one that `rest` leaves alone, and from there on those of the tail and `rest`.
/// Nothing if the whole and the tail do not agree on such an id. Those far beyond a cut may be missing.
std::optional<std::vector<TokenId>> SharedText::spliced_ids(std::string_view rest,
                                                            std::size_t max_ids) const {
  const Tokenizer::Pipeline& pipeline = *tokenizer_.pipeline_;
  const std::string joined = tail_ + std::string(rest);
  LazyIds lazy(tokenizer_, pipeline, joined);
  lazy.has_more_than(tail_ids_.size() + std::min(max_ids, SIZE_MAX - tail_ids_.size()));
  const std::span<const TokenId> joined_ids = lazy.ids();
  const auto [first_changed, first_new] = std::ranges::mismatch(tail_ids_, joined_ids);
  const auto changed = static_cast<std::size_t>(tail_ids_.end() - first_changed);
  if (changed >= changeable_ids_) return std::nullopt;

  std::span<const TokenId> kept = std::span(ids_).first(ids_.size() - changed);
  if (kept.size() > max_ids)
    kept = pipeline.truncates_start ? kept.last(max_ids + 1) : kept.first(max_ids + 1);
  std::vector<TokenId> ids(kept.begin(), kept.end());
  ids.insert(ids.end(), first_new, joined_ids.end());
  return ids;
}

}  // namespace pestle::text
