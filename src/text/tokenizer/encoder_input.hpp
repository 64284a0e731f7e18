// The ids of an encoder's texts, found only as far as they are needed, and cut to a length.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.hpp"

namespace pestle::text {

/// The first space from `offset` on that follows a letter or a digit, or else the end. `offset` must not be
/// 0.
std::size_t next_word_end(std::string_view text, std::size_t offset);

/// The ids of a text, of which no more is tokenized than is asked for.
class LazyIds {
 public:
  LazyIds(const Tokenizer& tokenizer, const Tokenizer::Pipeline& pipeline, std::string_view text);
  /// Of a text that has been tokenized already.
  explicit LazyIds(std::span<const TokenId> known = {}) : known_(known) {}

  bool has_more_than(std::size_t count);
  /// Those that have been found.
  std::span<const TokenId> ids() const { return tokenizer_ == nullptr ? known_ : std::span(found_); }
  /// The start of the text, which gives them.
  std::string_view text_read() const { return text_.substr(0, read_); }

 private:
  std::span<const TokenId> known_;
  const Tokenizer* tokenizer_ = nullptr;
  std::string_view text_;
  bool may_stop_early_ = false;
  std::size_t read_ = 0;
  std::vector<TokenId> found_;
};

/// A text or a pair in the post-processor's template. The longer is cut until there are at most `max_ids`.
EncoderInput fill_template(const Tokenizer::Pipeline& pipeline, LazyIds first, std::optional<LazyIds> second,
                           std::size_t max_ids);

}  // namespace pestle::text
