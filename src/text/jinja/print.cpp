#include "text/jinja/print.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/jinja/characters.hpp"
#include "text/jinja/operators.hpp"
#include "text/jinja/strings.hpp"

namespace pestle::jinja {
namespace {

/// Writes a character that is one of `special` as a backslash and its place in `letters`.
bool append_short_escape(std::string& out, char32_t code, std::u32string_view special,
                         std::string_view letters) {
  const std::size_t found = special.find(code);
  if (found == std::u32string_view::npos) return false;
  out += {'\\', letters[found]};
  return true;
}

void append_string_repr(Text& out, const Text& text) {
  const auto has = [&](char quote) { return text.bytes().find(quote) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  out.append(quote);
  out.append_converted(text, [&](char32_t code, std::string& run) {
    if (append_short_escape(run, code, U"\\\n\r\t", "\\nrt")) return;
    if (code == static_cast<char32_t>(quote[0])) run += '\\';
    if (is_printable(code)) {
      utf8::append(run, code);
    } else {
      run += python_escape(code);
    }
  });
  out.append(quote);
}

[[noreturn]] void refuse_printing(const Value& value) {
  fail("a {} cannot be printed{}", value.type_name(), value.is_list() ? "; add |list or |join" : "");
}

void append_list_repr(Text& out, const Value& list) {
  if (list.is_list(ListKind::generator) || list.is_list(ListKind::range)) refuse_printing(list);
  const bool tuple = list.is_list(ListKind::tuple);
  const bool view = !list.is_indexable_list();
  if (view) out.append(fmt::format("{}(", list.type_name()));
  out.append(tuple ? "(" : "[");
  std::string_view separator;
  for (const Value& item : list.as_list().items()) {
    out.append(std::exchange(separator, ", "));
    append_repr(out, item);
  }
  if (tuple && list.length() == 1) out.append(",");
  out.append(tuple ? ")" : "]");
  if (view) out.append(")");
}

void append_dict_repr(Text& out, const Dict& dict) {
  out.append("{");
  std::string_view separator;
  for (const auto& [key, value] : dict.entries()) {
    out.append(std::exchange(separator, ", "));
    append_repr(out, key);
    out.append(": ");
    append_repr(out, value);
  }
  out.append("}");
}

class JsonWriter {
 public:
  JsonWriter(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    if (value.is_string()) return write_string(value.text());
    if (value.is_dict()) return write_dict(value.as_dict());
    if (value.is_list(ListKind::list) || value.is_list(ListKind::tuple)) return write_list(value.as_list());
    out_.append(scalar(value));
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is_none()) return "null";
    if (value.kind() == Value::Kind::boolean) return value.truthy() ? "true" : "false";
    if (value.is_integer()) return fmt::format("{}", value.as_integer());
    if (!value.is_number()) fail("a {} cannot be written as JSON", value.defined().type_name());
    const double number = value.as_real();
    if (std::isnan(number)) return "NaN";
    if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
    return float_repr(number);
  }

  void write_string(const Text& text) {
    out_.append("\"");
    out_.append_converted(text, [&](char32_t code, std::string& run) {
      if (append_short_escape(run, code, U"\"\\\n\r\t\b\f", "\"\\nrtbf")) return;
      const std::uint32_t number = code;
      if (code >= ' ' && (code < 0x7f || !style_.ensure_ascii)) {
        utf8::append(run, code);
      } else if (code < 0x10000) {
        run += fmt::format("\\u{:04x}", number);
      } else {
        run += fmt::format("\\u{:04x}\\u{:04x}", 0xd7c0 + (number >> 10), 0xdc00 + (number & 0x3ffU));
      }
    });
    out_.append("\"");
  }

  void start_line() {
    if (style_.indent.is_none()) return;
    out_.append("\n");
    out_.append_repeated(style_.indent.text(), level_);
  }

  void write_each(std::string_view brackets, std::size_t count,
                  const std::function<void(std::size_t)>& write_one) {
    out_.append(brackets.substr(0, 1));
    ++level_;
    for (std::size_t i = 0; i < count; ++i) {
      if (i > 0) out_.append(style_.item_separator.text());
      start_line();
      write_one(i);
    }
    --level_;
    if (count > 0) start_line();
    out_.append(brackets.substr(1));
  }

  void write_list(const List& list) {
    write_each("[]", list.size(), [&](std::size_t i) { write(list[i]); });
  }

  void write_dict(const Dict& dict) {
    std::vector<const Dict::Entry*> entries;
    for (const Dict::Entry& entry : dict.entries()) entries.push_back(&entry);
    if (style_.sort_keys) {
      std::ranges::stable_sort(entries, [](const Dict::Entry* left, const Dict::Entry* right) {
        return compare(Operator::less, left->key, right->key);
      });
    }
    write_each("{}", entries.size(), [&](std::size_t i) {
      const auto& [key, value] = *entries[i];
      write(key.is_string() ? key : Value::string(scalar(key)));
      out_.append(style_.key_separator.text());
      write(value);
    });
  }

  Text& out_;
  const JsonStyle& style_;
  std::size_t level_ = 0;
};

}  // namespace

void append_str(Text& out, const Value& value) {
  if (value.is_string()) {
    out.append(value.text());
  } else if (!value.is_undefined()) {
    append_repr(out, value);
  }
}

void append_repr(Text& out, const Value& value) {
  switch (value.kind()) {
    case Value::Kind::undefined: return out.append("Undefined");
    case Value::Kind::none: return out.append("None");
    case Value::Kind::boolean: return out.append(value.truthy() ? "True" : "False");
    case Value::Kind::integer: return out.append(fmt::format("{}", value.as_integer()));
    case Value::Kind::real: return out.append(float_repr(value.as_real()));
    case Value::Kind::list: return append_list_repr(out, value);
    case Value::Kind::dict: return append_dict_repr(out, value.as_dict());
    case Value::Kind::object: refuse_printing(value);
    case Value::Kind::string:
      if (value.is_markup()) out.append("Markup(");
      append_string_repr(out, value.text());
      if (value.is_markup()) out.append(")");
  }
}

Value to_string(const Value& value) {
  if (value.is_string()) return value;
  Text text;
  append_str(text, value);
  return Value::string(std::move(text));
}

Value to_markup(const Value& value) {
  return value.is_markup() ? value : Value::string(escape_html(to_string(value).text()), true);
}

std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  // fmt turns to an exponent at the same sizes as Python, but leaves a whole number without its point.
  std::string digits = fmt::format("{}", number);
  if (digits.find_first_not_of("-0123456789") == std::string::npos) digits += ".0";
  return digits;
}

std::string python_escape(char32_t code) {
  const std::uint32_t number = code;
  if (code < 0x100) return fmt::format("\\x{:02x}", number);
  return code < 0x10000 ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text json;
  JsonWriter(json, style).write(value);
  return json;
}

}  // namespace pestle::jinja
