#include "text/jinja/literals.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/jinja/characters.hpp"
#include "text/jinja/print.hpp"

namespace pestle::jinja {
namespace {

constexpr int max_base = 36;

/// `max_base` for what is no digit in any base.
int digit_value(char digit) {
  if (is_ascii_digit(digit)) return digit - '0';
  const int lower = digit | 0x20;
  return lower >= 'a' && lower <= 'z' ? lower - 'a' + 10 : max_base;
}

struct Numeral {
  bool negative = false;
  std::string digits;
};

/// Drops surrounding space, the sign, and underscores between digits. No digits are left of a malformed one.
Numeral read_numeral(std::string_view text) {
  spend(text.size() / 4);
  text = without_trailing_spaces(text.substr(skip_spaces(text, 0)));
  Numeral numeral{text.starts_with('-')};
  if (numeral.negative || text.starts_with('+')) text.remove_prefix(1);
  if (text.find_first_of("_+-") == 0 || text.ends_with('_') || text.find("__") != std::string_view::npos)
    return {};
  numeral.digits = text;
  std::erase(numeral.digits, '_');
  return numeral;
}

int base_of_prefix(std::string_view digits) {
  if (digits.size() < 2 || digits[0] != '0') return 0;
  switch (digits[1] | 0x20) {
    case 'b': return 2;
    case 'o': return 8;
    case 'x': return 16;
    default: return 0;
  }
}

/// Reads the `count` digits that follow `\x`, `\u` or `\U`.
char32_t read_hex_escape(std::string_view literal, std::size_t& offset, std::size_t count) {
  const std::string_view digits = literal.substr(offset, count);
  std::uint32_t code = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
  if (static_cast<std::size_t>(end - digits.data()) != count)
    fail("an escape needs {} hexadecimal digits", count);
  if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) fail("the escape {} is not a character", digits);
  offset += count;
  return code;
}

void append_escape(std::string& out, std::string_view literal, std::size_t& offset) {
  constexpr std::u32string_view letters = U"\\'\"abfnrtv";
  constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
  char32_t code = utf8::next(literal, offset);
  if (const std::size_t found = letters.find(code); found != std::u32string_view::npos) {
    out += meanings[found];
  } else if (const std::size_t size = std::u32string_view(U"xuU").find(code);
             size != std::u32string_view::npos) {
    utf8::append(out, read_hex_escape(literal, offset, std::size_t{2} << size));
  } else if (code >= '0' && code <= '7') {
    code -= '0';
    const std::size_t end = std::min(offset + 2, literal.size());
    while (offset < end && digit_value(literal[offset]) < 8) code = code * 8 + digit_value(literal[offset++]);
    utf8::append(out, code);
  } else if (code == 'N') {
    fail("\\N escapes are not supported; write the character itself");
  } else if (code >= 0x80) {
    out += python_escape(code);  // Jinja escapes the character first, and this backslash escapes that one
  } else if (code != '\n') {
    out += {'\\', static_cast<char>(code)};
  }
}

}  // namespace

std::optional<Integer> parse_integer(std::string_view text, int base) {
  auto [negative, digits] = read_numeral(text);
  const int prefixed = base_of_prefix(digits);
  if (prefixed != 0 && (base == 0 || base == prefixed)) {
    base = prefixed;
    digits.erase(0, 2);
  }
  if (base == 0) base = 10;
  if (digits.empty() || base < 2 || base > max_base) return std::nullopt;
  if (std::ranges::any_of(digits, [&](char digit) { return digit_value(digit) >= base; }))
    return std::nullopt;
  Integer number = 0;
  for (const char digit : digits) {
    if (__builtin_mul_overflow(number, base, &number) ||
        __builtin_add_overflow(number, digit_value(digit), &number)) {
      fail("an integer needs more than 128 bits");
    }
  }
  return negative ? -number : number;
}

std::optional<double> parse_float(std::string_view text) {
  const auto [negative, digits] = read_numeral(text);
  const char* end = digits.data() + digits.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (digits.empty() || stop != end) return std::nullopt;
  if (error == std::errc::result_out_of_range) {
    const bool tiny = digits.find('-') != std::string::npos || digits.starts_with("0.");
    number = tiny ? 0 : std::numeric_limits<double>::infinity();
  }
  return negative ? -number : number;
}

std::string unescape(std::string_view literal) {
  std::string out;
  for (std::size_t offset = 0; offset < literal.size();) {
    const char byte = literal[offset++];
    if (byte == '\\') {
      append_escape(out, literal, offset);
    } else {
      out += byte;
    }
  }
  return out;
}

}  // namespace pestle::jinja
