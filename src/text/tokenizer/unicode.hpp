// Character properties exactly as the `tokenizers` library sees them, whatever Unicode this system has.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "base/utf8.hpp"
#include "text/tokenizer/code_point_set.hpp"

namespace pestle::text::unicode {

/// `\s` in a pattern, and white space everywhere else.
constexpr bool is_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || code == 0xa0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200a) ||
         code == 0x2028 || code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
}

/// `\p{L}` in a pattern.
bool is_letter(char32_t code);
/// `\p{M}` in a pattern.
bool is_mark(char32_t code);
/// `\p{N}` in a pattern.
bool is_number(char32_t code);
/// What the Digits pre-tokenizer splits off.
bool is_numeric(char32_t code);
/// What the Punctuation and BERT pre-tokenizers split off.
bool is_punctuation(char32_t code);
/// Part of a word, for the Whitespace pre-tokenizer and for `single_word` tokens.
bool is_word(char32_t code);
/// What StripAccents removes.
bool is_combining_mark(char32_t code);
/// What BERT's normalizer removes as an accent.
bool is_nonspacing_mark(char32_t code);
/// What BERT's normalizer removes as it cleans a text.
bool is_control(char32_t code);
/// Whether a normal form may decompose it, move it, or compose it with the character before.
bool is_normalizable(char32_t code);
/// Whether it belongs to the grapheme of a letter before it.
bool is_grapheme_extender(char32_t code);

/// The small letter of a capital that has exactly one; otherwise `code`.
char32_t to_lower(char32_t code);
/// `set` with the other cases of its letters.
CodePointSet with_all_cases(const CodePointSet& set);

/// The members of `\p{name}`, if the name is known.
std::optional<CodePointSet> find_property(std::string_view name);

/// Where the character that ends at `end` begins.
inline std::size_t previous_offset(std::string_view text, std::size_t end) {
  --end;
  while (utf8::is_continuation(text[end])) --end;
  return end;
}

inline std::size_t next_offset(std::string_view text, std::size_t begin) {
  utf8::next(text, begin);
  return begin;
}

inline char32_t code_at(std::string_view text, std::size_t offset) { return utf8::next(text, offset); }

/// The end of the white space that starts at `begin`.
std::size_t skip_spaces(std::string_view text, std::size_t begin);
/// The start of the white space that ends at `end`, but no less than `floor`.
std::size_t skip_spaces_backward(std::string_view text, std::size_t end, std::size_t floor);

}  // namespace pestle::text::unicode
