// Python's two kinds of string formatting.
#pragma once

#include "text/jinja/objects.hpp"
#include "text/jinja/value.hpp"

namespace pestle::jinja {

/// `pattern % operand`.
Value format_with_percent(const Value& pattern, const Value& operand);

/// `pattern.format(arguments)`.
Value format_with_braces(const Value& pattern, const Arguments& arguments);

}  // namespace pestle::jinja
