// Values as text, exactly as Python's str, repr and json.dumps write them.
#pragma once

#include <string>

#include "text/jinja/value.hpp"

namespace pestle::jinja {

void append_str(Text& out, const Value& value);
void append_repr(Text& out, const Value& value);

/// `str(value)`; a string is returned as it is.
Value to_string(const Value& value);
/// `str(value)` escaped for HTML, unless it is markup already.
Value to_markup(const Value& value);

/// The fewest digits that read back as the same float.
std::string float_repr(double number);
/// `\xe9`, `\u20ac` or `\U0001f600`.
std::string python_escape(char32_t code);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  /// None, or the string for one level.
  Value indent = Value::none();
  Value item_separator;
  Value key_separator;
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace pestle::jinja
