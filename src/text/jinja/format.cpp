#include "text/jinja/format.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/characters.hpp"
#include "text/jinja/operators.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/strings.hpp"

namespace pestle::jinja {
namespace {

constexpr std::size_t max_float_precision = 1000;

/// How to write one field; both syntaxes are read into this.
struct Style {
  Text fill{" "};
  char align = 0;
  char sign = 0;
  bool alternate = false;
  std::size_t width = 0;
  char grouping = 0;
  std::optional<std::size_t> precision;
  char type = 0;
};

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

/// Reads a pattern from left to right.
struct Cursor {
  std::string_view text;
  std::size_t offset = 0;

  bool done() const { return offset >= text.size(); }
  /// The next byte if it is one of `letters`, else 0.
  char take(std::string_view letters) {
    return !done() && is_one_of(text[offset], letters) ? text[offset++] : '\0';
  }
  std::string_view take_until(std::string_view letters) {
    const std::size_t begin =
        std::exchange(offset, std::min(text.find_first_of(letters, offset), text.size()));
    return text.substr(begin, offset - begin);
  }
  std::size_t take_number() {
    std::size_t number = 0;
    while (const char digit = take("0123456789")) {
      number = std::min(number * 10 + static_cast<std::size_t>(digit - '0'), limits::string_bytes + 1);
    }
    return number;
  }
};

void append_aligned(Text& out, std::string_view prefix, const Text& body, const Style& style,
                    char usual_align) {
  const std::size_t missing =
      style.width - std::min(style.width, prefix.size() + count_characters(body.bytes()));
  const char align = style.align != 0 ? style.align : usual_align;
  std::size_t before = align == '<' ? 0 : missing;
  if (align == '^') before = missing / 2;
  if (align == '=') out.append(prefix);
  out.append_repeated(style.fill, before);
  if (align != '=') out.append(prefix);
  out.append(body);
  out.append_repeated(style.fill, missing - before);
}

void append_string(Text& out, const Text& text, const Style& style) {
  const std::size_t end = style.precision ? character_offset(text.bytes(), *style.precision) : text.size();
  append_aligned(out, "", text.part(0, end), style, '<');
}

std::string integer_digits(Integer magnitude, char type) {
  switch (type) {
    case 'b': return fmt::format("{:b}", magnitude);
    case 'o': return fmt::format("{:o}", magnitude);
    case 'x': return fmt::format("{:x}", magnitude);
    case 'X': return fmt::format("{:X}", magnitude);
    default: return fmt::format("{}", magnitude);
  }
}

std::string float_digits(double magnitude, const Style& style) {
  const std::size_t precision = style.precision.value_or(6);
  if (precision > max_float_precision) fail("a float's precision is over {}", max_float_precision);
  spend(precision);
  if (style.type == '%') return fmt::format("{:.{}f}%", magnitude * 100, precision);
  if (style.type != 0) {
    return fmt::format(
        fmt::runtime(fmt::format("{{:{}.{}{}}}", style.alternate ? "#" : "", precision, style.type)),
        magnitude);
  }
  if (!style.precision || !std::isfinite(magnitude)) return float_repr(magnitude);
  // With no type, a float keeps a digit after its point, and takes an exponent if that leaves no room.
  std::string digits = fmt::format("{:.{}g}", magnitude, std::max<std::size_t>(precision, 1));
  if (digits.find_first_of(".e") != std::string_view::npos) return digits;
  if (digits.size() < precision || magnitude == 0) return digits + ".0";
  const std::string fraction = digits.substr(1, digits.find_last_not_of('0'));
  return fmt::format("{}{}{}e+{:02}", digits[0], fraction.empty() ? "" : ".", fraction, digits.size() - 1);
}

/// Zeros that pad a number to `least_size` are grouped with its digits.
void group_digits(std::string& digits, const Style& style, std::size_t least_size) {
  const bool decimal = !is_one_of(style.type, "boxX");
  const std::size_t group = decimal ? 3 : 4;
  const std::size_t whole =
      decimal ? std::min(digits.find_first_not_of("0123456789"), digits.size()) : digits.size();
  std::string reversed(digits.rbegin(), digits.rend() - static_cast<std::ptrdiff_t>(whole));
  spend(least_size);
  for (std::size_t i = 0; i < whole || reversed.size() < least_size; ++i) {
    if (i > 0 && i % group == 0) reversed += style.grouping;
    reversed += i < whole ? digits[whole - 1 - i] : '0';
  }
  digits.assign(reversed.rbegin(), reversed.rend());
}

void append_number(Text& out, const Value& number, const Style& style) {
  const bool as_integer = is_one_of(style.type, "bdoxX") || (style.type == 0 && number.is_integer());
  const bool negative = std::signbit(number.as_real()) && !std::isnan(number.as_real());
  std::string prefix = negative ? "-" : "";
  if (!negative && is_one_of(style.sign, "+ ")) prefix += style.sign;
  if (style.alternate && is_one_of(style.type, "boxX")) prefix += {'0', style.type};
  std::string digits = as_integer
                           ? integer_digits((negative ? negate(number) : number).as_integer(), style.type)
                           : float_digits(std::abs(number.as_real()), style);
  if (as_integer && style.precision > digits.size()) {
    digits = pad(Text(digits), *style.precision, Side::left, Text("0")).bytes();
  }
  if (style.grouping != 0) {
    const bool zero_padded = style.align == '=' && style.fill.bytes() == "0";
    group_digits(digits, style, zero_padded ? style.width - std::min(style.width, prefix.size()) : 0);
  }
  append_aligned(out, prefix, Text(digits), style, '>');
}

/// The conversions `s`, `r`, `a` and `c`.
Value convert(const Value& value, char conversion) {
  if (conversion == 's' || (conversion == 'c' && value.is_string())) return to_string(value);
  if (conversion == 'c') {
    const std::size_t code = value.as_count(std::string_view::npos);
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
      fail("{} is not a character", value.as_integer());
    std::string character;
    utf8::append(character, static_cast<char32_t>(code));
    return Value::string(character);
  }
  Text repr;
  append_repr(repr, value);
  if (conversion == 'r') return Value::string(std::move(repr));
  Text ascii;
  ascii.append_converted(repr, [](char32_t code, std::string& out) {
    out += code < 0x80 ? std::string(1, static_cast<char>(code)) : python_escape(code);
  });
  return Value::string(std::move(ascii));
}

Value escaped_for(const Value& pattern, const Value& string) {
  return pattern.is_markup() ? to_markup(string) : string;
}

Style read_percent_style(Cursor& cursor, const std::function<Value()>& next_value) {
  const auto take_size = [&] {
    return cursor.take("*") != 0 ? next_value().as_count() : cursor.take_number();
  };
  Style style;
  std::string flags;
  while (const char flag = cursor.take("-+ #0")) flags += flag;
  style.width = take_size();
  if (cursor.take(".") != 0) style.precision = take_size();
  cursor.take("hlL");
  style.type = cursor.take(
      "srac"
      "diuoxX"
      "eEfFgG");
  if (style.type == 0) fail("unsupported conversion after '%' at index {} of the format", cursor.offset);
  if (is_one_of(style.type, "iu")) style.type = 'd';
  if (is_one_of(' ', flags)) style.sign = ' ';
  if (is_one_of('+', flags)) style.sign = '+';
  style.alternate = is_one_of('#', flags);
  style.align = is_one_of('-', flags) ? '<' : '>';
  if (style.align == '>' && is_one_of('0', flags) && !is_one_of(style.type, "srac")) {
    style.align = '=';
    style.fill = Text("0");
  }
  return style;
}

Style read_brace_style(const Text& specification, bool for_number) {
  Cursor cursor{specification.bytes()};
  Style style;
  const std::size_t fill_end = character_offset(cursor.text, 1);
  const bool has_fill = fill_end < cursor.text.size() && is_one_of(cursor.text[fill_end], "<>^=");
  if (has_fill) style.fill = specification.part(0, cursor.offset = fill_end);
  style.align = cursor.take("<>^=");
  style.sign = cursor.take("+- ");
  style.alternate = cursor.take("#") != 0;
  if (!has_fill && cursor.take("0") != 0) {
    style.fill = Text("0");
    if (style.align == 0 && for_number) style.align = '=';
  }
  style.width = cursor.take_number();
  style.grouping = cursor.take(",_");
  if (cursor.take(".") != 0) style.precision = cursor.take_number();
  style.type = cursor.take(for_number ? "bcdoxXeEfFgG%" : "s");
  if (!cursor.done())
    fail("the format '{:.80}' does not suit a {}", cursor.text, for_number ? "number" : "string");
  return style;
}

class BraceFormatter {
 public:
  explicit BraceFormatter(const Arguments& arguments) : arguments_(arguments) {}

  Text format(const Value& pattern) {
    const DepthGuard guard(depth_, max_depth);
    spend_scanning(pattern.bytes().size());
    Text out;
    for (Cursor cursor{pattern.bytes()}; !cursor.done();) {
      const std::size_t begin = cursor.offset;
      cursor.take_until("{}");
      out.append(pattern.text(), begin, cursor.offset);
      const char brace = cursor.take("{}");
      if (brace == 0) break;
      if (cursor.take({&brace, 1}) != 0) {
        out.append(pattern.text(), cursor.offset - 1, cursor.offset);
      } else if (brace == '{') {
        append_field(out, pattern, cursor);
      } else {
        fail("a single '}}' in a format must be doubled");
      }
    }
    return out;
  }

 private:
  /// A field's style may hold fields, and theirs may not.
  static constexpr int max_depth = 2;

  static Value to_key(std::string_view name) {
    Cursor digits{name};
    const std::size_t number = digits.take_number();
    return digits.done() ? Value::integer(number) : Value::string(name);
  }

  Value read_value(Cursor& cursor) {
    const std::string_view name = cursor.take_until(".[!:}");
    const Value key = name.empty() ? Value::integer(next_index_++) : to_key(name);
    const Value* argument = arguments_.named.find(key);
    if (key.is_integer() && key.as_count() < arguments_.positional.size()) {
      argument = &arguments_.positional[key.as_count()];
    }
    if (argument == nullptr) fail("the format's field '{:.80}' has no argument", to_string(key).bytes());
    Value value = *argument;
    while (const char opener = cursor.take(".[")) {
      value = opener == '.' ? get_attribute(value, Value::string(cursor.take_until(".[!:}")))
                            : get_item(value, to_key(cursor.take_until("]")));
      cursor.take("]");
    }
    return value;
  }

  void append_field(Text& out, const Value& pattern, Cursor& cursor) {
    Value value = read_value(cursor);
    if (cursor.take("!") != 0) {
      const char conversion = cursor.take("sra");
      if (conversion == 0) fail("expected s, r or a after '!' in a format");
      value = convert(value, conversion);
    }
    cursor.take(":");
    const std::size_t begin = cursor.offset;
    for (int open = 1; open > 0;) {
      cursor.take_until("{}");
      if (cursor.done()) fail("a '{{' in a format is not closed");
      open += cursor.take("{}") == '{' ? 1 : -1;
    }
    if (cursor.offset == begin + 1) return append_str(out, escaped_for(pattern, value));
    const Style style = read_brace_style(format(Value::string(pattern.text().part(begin, cursor.offset - 1))),
                                         value.is_number());
    if (value.is_number() && style.type != 'c') return append_number(out, value, style);
    append_string(out, escaped_for(pattern, style.type == 'c' ? convert(value, 'c') : value).text(), style);
  }

  const Arguments& arguments_;
  std::size_t next_index_ = 0;
  int depth_ = 0;
};

}  // namespace

Value format_with_percent(const Value& pattern, const Value& operand) {
  const bool tuple = operand.is_list(ListKind::tuple);
  const std::span<const Value> values = tuple ? operand.as_list().items() : std::span(&operand, 1);
  std::size_t used = 0;
  const auto next_value = [&] {
    if (used == values.size()) fail("not enough arguments for the format");
    return values[used++];
  };
  spend_scanning(pattern.bytes().size());
  Text out;
  for (Cursor cursor{pattern.bytes()}; !cursor.done();) {
    const std::size_t begin = cursor.offset;
    cursor.take_until("%");
    out.append(pattern.text(), begin, cursor.offset);
    if (cursor.take("%") == 0) break;
    if (cursor.take("%") != 0) {
      out.append(pattern.text(), cursor.offset - 1, cursor.offset);
      continue;
    }
    const Value* named = nullptr;
    if (cursor.take("(") != 0) {
      const std::string_view key = cursor.take_until(")");
      named = operand.as_dict().find(key);
      if (cursor.take(")") == 0 || named == nullptr) fail("the format's field '{:.80}' has no argument", key);
    }
    const Style style = read_percent_style(cursor, next_value);
    const Value value = named != nullptr ? *named : next_value();
    if (is_one_of(style.type, "srac")) {
      append_string(out, escaped_for(pattern, convert(value, style.type)).text(), style);
    } else {
      const bool truncated = style.type == 'd' && !value.is_integer();
      append_number(out, truncated ? Value::integer(to_integer(value.as_real())) : value, style);
    }
  }
  // Python takes whatever has items for a table of names, which need not all be used.
  const bool may_be_unused = operand.is_dict() || operand.is_list(ListKind::list) || operand.is_undefined();
  if (used < values.size() && !may_be_unused) fail("too many arguments for the format");
  return Value::string(std::move(out), pattern.is_markup());
}

Value format_with_braces(const Value& pattern, const Arguments& arguments) {
  return Value::string(BraceFormatter(arguments).format(pattern), pattern.is_markup());
}

}  // namespace pestle::jinja
