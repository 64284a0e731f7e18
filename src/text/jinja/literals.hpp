// Numbers and strings as Python spells them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.hpp"

namespace pestle::jinja {

/// Python's `int(text, base)` and `float(text)`; nothing where they raise.
std::optional<Integer> parse_integer(std::string_view text, int base);
std::optional<double> parse_float(std::string_view text);

/// Resolves the backslash escapes between a literal's quotes.
std::string unescape(std::string_view literal);

}  // namespace pestle::jinja
