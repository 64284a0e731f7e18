#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/utf8.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace pestle::text {

/// Finds the tokens that a text starts with. A trie would take long to build, so two bits for the hash of
/// each prefix say whether it may be a token and whether a token may go on from it.
class PrefixFinder {
 public:
  /// `vocabulary` must outlive the finder.
  explicit PrefixFinder(const Vocabulary& vocabulary);

  /// Calls `visit` with the size and the id of each, shortest first.
  template <class Visit>
  void for_each(std::string_view text, Visit visit) const {
    std::uint64_t hash = 0;
    for (std::size_t size = 0; size < text.size();) {
      hash = extend(hash, utf8::next(text, size));
      const std::size_t slot = hash >> shift_;
      const unsigned marks = marks_[slot / slots_per_byte] >> bit_of(slot);
      if ((marks & may_be_token) != 0) {
        if (const std::optional<TokenId> id = vocabulary_.find(text.substr(0, size))) visit(size, *id);
      }
      if ((marks & may_go_on) == 0 || size >= longest_) return;
    }
  }

 private:
  static constexpr unsigned may_be_token = 1;
  static constexpr unsigned may_go_on = 2;
  static constexpr std::size_t slots_per_byte = 4;

  static std::uint64_t extend(std::uint64_t hash, char32_t code) {
    return (hash + (hash >> 29) + code + 1) * 0x9e3779b97f4a7c15U;
  }
  static unsigned bit_of(std::size_t slot) { return slot % slots_per_byte * 2; }

  const Vocabulary& vocabulary_;
  std::vector<std::uint8_t> marks_;
  int shift_;
  std::size_t longest_ = 0;
};

}  // namespace pestle::text
