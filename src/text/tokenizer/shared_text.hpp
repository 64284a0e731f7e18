// A query or a prefix that goes with many inputs of an encoder, and is tokenized once for all of them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.hpp"

namespace pestle::text {

/// Immutable, so any number of threads may share one. Its inputs are those of `encode_for_encoder`.
class SharedText {
 public:
  /// Up to this size, tokenizing a prefix again with each text costs little.
  static constexpr std::size_t short_bytes = 2048;

  SharedText(Tokenizer tokenizer, std::string text);

  const std::string& text() const { return text_; }
  /// This as the first text of a pair.
  EncoderInput paired_with(std::string_view second, std::size_t max_ids) const;
  /// This and `rest` as one text.
  EncoderInput followed_by(std::string_view rest, std::size_t max_ids) const;

 private:
  void cut_tail(std::size_t start);
  std::optional<std::vector<TokenId>> spliced_ids(std::string_view rest, std::size_t max_ids) const;

  Tokenizer tokenizer_;
  std::string text_;
  std::vector<TokenId> ids_;
  /// What follows a text can change its last ids, so the tail of a long one is tokenized again with that.
  std::string tail_;
  std::vector<TokenId> tail_ids_;
  /// If what follows changes fewer of the tail's last ids than this, it does just the same to the whole.
  std::size_t changeable_ids_ = 0;
};

}  // namespace pestle::text
