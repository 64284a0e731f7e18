// Hashing for the flat tables. Their keys are mostly a few bytes long, so that case has no loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace pestle::text {

/// A table is filled at random places, so its builder asks for each slot this many keys ahead.
inline constexpr std::size_t prefetch_distance = 16;

template <class Word>
std::uint64_t load_word(std::string_view text, std::size_t offset) {
  Word word = 0;
  std::memcpy(&word, text.data() + offset, sizeof word);
  return word;
}

/// A word that tells apart any two texts of one length, up to eight bytes; of a longer text, its first eight.
inline std::uint64_t leading_word(std::string_view text) {
  const std::size_t size = text.size();
  if (size >= 8) return load_word<std::uint64_t>(text, 0);
  if (size >= 4) return load_word<std::uint32_t>(text, 0) << 32 | load_word<std::uint32_t>(text, size - 4);
  if (size == 0) return 0;
  return load_word<std::uint8_t>(text, 0) << 16 | load_word<std::uint8_t>(text, size / 2) << 8 |
         load_word<std::uint8_t>(text, size - 1);
}

/// Makes the result's low bits depend on every bit of `word`.
inline std::uint64_t mix(std::uint64_t word) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
  word *= golden_ratio;
  word = (word ^ (word >> 32)) * golden_ratio;
  return word ^ (word >> 32);
}

inline std::uint64_t hash_text(std::string_view text) {
  std::uint64_t hash = mix(leading_word(text) + (std::uint64_t{text.size()} << 56));
  for (std::size_t offset = 8; offset < text.size(); offset += 8) {
    hash = mix(hash ^ leading_word(text.substr(offset)));
  }
  return hash;
}

}  // namespace pestle::text
