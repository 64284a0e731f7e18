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
  std::size_t start = text_.size() - short_bytes / 2;
  while (utf8::is_continuation(text_[start])) --start;
  tail_ = text_.substr(start);
  tail_ids_ = tokenizer_.encode(tail_, {.add_special_tokens = false});
  agreeing_ids_ = std::mismatch(tail_ids_.rbegin(), tail_ids_.rend(), ids_.rbegin(), ids_.rend()).first -
                  tail_ids_.rbegin();
}

EncoderInput SharedText::paired_with(std::string_view second, std::size_t max_ids) const {
  const Tokenizer::Pipeline& pipeline = *tokenizer_.pipeline_;
  return fill_template(pipeline, LazyIds(ids_), LazyIds(tokenizer_, pipeline, second), max_ids);
}

EncoderInput SharedText::followed_by(std::string_view rest, std::size_t max_ids) const {
  const Tokenizer::Pipeline& pipeline = *tokenizer_.pipeline_;
  if (!tail_.empty()) {
    utf8::require_valid(rest, "the text to tokenize");
    const bool is_cut_before_tail = !pipeline.truncates_start && ids_.size() > tail_ids_.size() &&
                                    ids_.size() - tail_ids_.size() > max_ids;
    if (is_cut_before_tail) return fill_template(pipeline, LazyIds(ids_), std::nullopt, max_ids);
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
  const bool ends_in_spaces = tail_ids_.empty() && tail_.find(' ') != std::string::npos;
  if (changed >= agreeing_ids_ && !(ends_in_spaces && pipeline.treats_words_apart())) return std::nullopt;

  std::span<const TokenId> kept = std::span(ids_).first(ids_.size() - changed);
  if (pipeline.truncates_start && kept.size() > max_ids) kept = kept.last(max_ids + 1);
  std::vector<TokenId> ids(kept.begin(), kept.end());
  ids.insert(ids.end(), first_new, joined_ids.end());
  return ids;
}

}  // namespace pestle::text
