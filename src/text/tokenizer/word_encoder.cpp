#include "text/tokenizer/word_encoder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/work_watch.hpp"
#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/hash.hpp"

namespace pestle::text {
namespace {

constexpr std::size_t leading_bytes = sizeof(std::uint64_t);
constexpr std::size_t longest_cached_word = 256;
constexpr std::size_t text_bytes_per_entry = 16;
constexpr std::size_t max_entries = std::size_t{1} << 17;

[[noreturn]] void overflow(std::size_t max_ids) {
  throw Error(fmt::format("the text has more than {} tokens", max_ids), Error::Kind::context_overflow);
}

}  // namespace

void require_at_most(const std::vector<TokenId>& ids, std::size_t max_ids) {
  if (ids.size() > max_ids) overflow(max_ids);
}

WordEncoder::WordEncoder(const Model& model, TokenFilter is_reserved, bool byte_level, std::size_t text_size,
                         std::size_t max_ids, std::vector<TokenId>& ids)
    : model_(model),
      encoder_(model.encoder(std::move(is_reserved), max_ids)),
      byte_level_(byte_level),
      max_ids_(max_ids),
      ids_(ids),
      entries_(std::bit_ceil(std::min(text_size / text_bytes_per_entry, max_entries))) {}

void WordEncoder::encode(std::string_view word) {
  constexpr std::size_t longest_undivided_word = 32;
  while (!byte_level_ && word.size() > longest_undivided_word) {
    const std::size_t size = model_.independent_prefix(word);
    encode_part(word.substr(0, size));
    word.remove_prefix(size);
  }
  if (!word.empty()) encode_part(word);
}

inline void WordEncoder::encode_part(std::string_view word) {
  Entry& entry = entries_[hash_text(word) & (entries_.size() - 1)];
  const bool known = entry.size == word.size() && entry.leading_word == leading_word(word) &&
                     (word.size() <= leading_bytes ||
                      std::string_view(tails_).substr(entry.tail).starts_with(word.substr(leading_bytes)));
  if (!known) {
    encode_and_remember(word, entry);
  } else if (entry.id_count == 1) {
    ids_.push_back(static_cast<TokenId>(entry.ids));
  } else {
    for (std::size_t i = 0; i < entry.id_count; ++i) ids_.push_back(ids_[entry.ids + i]);
  }
  require_at_most(ids_, max_ids_);
}

void WordEncoder::encode_and_remember(std::string_view word, Entry& entry) {
  check_work((ids_.size() + word.size()) * sizeof(TokenId));
  if (byte_level_) {
    spelled_.clear();
    spell_bytes(word, spelled_);
  }
  const std::size_t start = ids_.size();
  const std::size_t dropped = encoder_->encode(byte_level_ ? spelled_ : word, ids_);
  dropped_ += dropped;
  const std::size_t count = ids_.size() - start;
  const bool fits = word.size() <= longest_cached_word && std::in_range<std::uint16_t>(count) &&
                    std::in_range<std::uint32_t>(std::max(start, tails_.size()));
  if (dropped > 0 || !fits) return;
  entry = {.leading_word = leading_word(word),
           .tail = static_cast<std::uint32_t>(tails_.size()),
           .ids = count == 1 ? static_cast<std::uint32_t>(ids_.back()) : static_cast<std::uint32_t>(start),
           .size = static_cast<std::uint16_t>(word.size()),
           .id_count = static_cast<std::uint16_t>(count)};
  if (word.size() > leading_bytes) tails_ += word.substr(leading_bytes);
}

}  // namespace pestle::text
