#pragma once

#include <cstdint>

#include "text/jinja/syntax.hpp"
#include "text/jinja/token_stream.hpp"

namespace pestle::jinja {

/// In `{% for x in items if x %}`, the `if` belongs to the statement and not to the expression.
enum class InlineIf : std::uint8_t { allowed, left_alone };

Expression parse_expression(TokenStream& tokens);

/// An expression, or several with commas between them, which make a tuple.
Expression parse_expressions(TokenStream& tokens, InlineIf inline_if = InlineIf::allowed);

/// What can be assigned to: a name, a namespace's attribute, or a tuple of these.
Expression parse_target(TokenStream& tokens);

/// One filter, from its name on, applied to `subject`.
Expression parse_filter(TokenStream& tokens, Expression subject);

}  // namespace pestle::jinja
