#include "text/jinja/characters.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/utf8.hpp"

namespace pestle::jinja {
namespace {

utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool is_lower(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LL; }
bool is_upper(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LU; }
bool is_cased(char32_t code) {
  return is_lower(code) || is_upper(code) || category(code) == UTF8PROC_CATEGORY_LT;
}

char32_t mapped(utf8proc_int32_t (*map)(utf8proc_int32_t), char32_t code) {
  return static_cast<char32_t>(map(static_cast<utf8proc_int32_t>(code)));
}

void append_lower(std::string& out, char32_t code) {
  if (code == U'İ') {
    out += "i\u0307";
  } else {
    utf8::append(out, mapped(utf8proc_tolower, code));
  }
}

std::u32string folded(char32_t code) {
  std::array<utf8proc_int32_t, 4> letters{};
  const utf8proc_ssize_t count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), letters.data(),
                                                         letters.size(), UTF8PROC_CASEFOLD, nullptr);
  return {letters.begin(), letters.begin() + count};
}

/// Letters such as ß and ﬁ have no capital of their own: they fold to several letters, which do.
void append_capital(std::string& out, char32_t code, bool only_first) {
  const std::u32string letters = code >= 0x80 && is_lower(code) ? folded(code) : U"";
  if (letters.size() <= 1)
    return utf8::append(out, mapped(only_first ? utf8proc_totitle : utf8proc_toupper, code));
  bool after_letter = false;
  for (const char32_t letter : letters) {
    utf8::append(out, only_first && after_letter ? letter : mapped(utf8proc_toupper, letter));
    after_letter = after_letter || is_cased(letter);
  }
}

bool has_only_case(std::string_view text, bool (*is_wanted)(char32_t)) {
  spend(text.size() / 4);
  bool found = false;
  for (std::size_t offset = 0; offset < text.size();) {
    const char32_t code = utf8::next(text, offset);
    if (!is_cased(code)) continue;
    if (!is_wanted(code)) return false;
    found = true;
  }
  return found;
}

}  // namespace

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
  return is_line_break(code) || category(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_letter(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_decimal(char32_t code) { return category(code) == UTF8PROC_CATEGORY_ND; }

bool is_digit(char32_t code) {
  return is_decimal(code) ||
         std::u32string_view(U"⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉⓪①②③④⑤⑥⑦⑧⑨").find(code) != std::u32string_view::npos;
}

bool is_numeric(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_ND && category(code) <= UTF8PROC_CATEGORY_NO;
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || is_numeric(code); }

bool is_printable(char32_t code) {
  return code == ' ' || (category(code) != UTF8PROC_CATEGORY_CN && category(code) < UTF8PROC_CATEGORY_ZS);
}

std::size_t count_characters(std::string_view text) {
  spend(text.size() / 32);
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, utf8::is_continuation));
}

std::size_t character_offset(std::string_view text, std::size_t index) {
  std::size_t offset = 0;
  for (; offset < text.size(); ++offset) {
    if (!utf8::is_continuation(text[offset]) && index-- == 0) break;
  }
  spend(offset / 32);
  return offset;
}

char32_t previous_character(std::string_view text, std::size_t& offset) {
  --offset;
  while (utf8::is_continuation(text[offset])) --offset;
  std::size_t start = offset;
  return utf8::next(text, start);
}

std::size_t skip_spaces(std::string_view text, std::size_t offset) {
  for (std::size_t next = offset; next < text.size() && is_space(utf8::next(text, next));) offset = next;
  return offset;
}

std::string_view without_trailing_spaces(std::string_view text) {
  for (std::size_t end = text.size(); end > 0 && is_space(previous_character(text, end));) {
    text = text.substr(0, end);
  }
  return text;
}

Text change_case(const Text& text, Case target) {
  const std::string_view bytes = text.bytes();
  std::size_t offset = 0;
  bool after_letter = false;
  const auto before_letter = [&] {
    std::size_t next = offset;
    return next < bytes.size() && is_cased(utf8::next(bytes, next));
  };
  Text result;
  result.append_converted(text, [&](char32_t code, std::string& out) {
    const bool first = offset == 0;
    utf8::next(bytes, offset);
    if (target == Case::folded) {
      for (const char32_t letter : folded(code)) utf8::append(out, letter);
    } else if (target == Case::upper || (target == Case::swapped && is_lower(code))) {
      append_capital(out, code, false);
    } else if ((target == Case::title && !after_letter) || (target == Case::capitalized && first)) {
      append_capital(out, code, true);
    } else {
      append_lower(out, code == U'Σ' && after_letter && !before_letter() ? U'ς' : code);
    }
    after_letter = is_cased(code);
  });
  return result;
}

bool is_lower_case(std::string_view text) { return has_only_case(text, is_lower); }
bool is_upper_case(std::string_view text) { return has_only_case(text, is_upper); }

}  // namespace pestle::jinja
