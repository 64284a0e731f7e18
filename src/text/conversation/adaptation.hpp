#pragma once

#include <vector>

#include "text/conversation/conversation.hpp"
#include "text/dialects/dialect.hpp"

namespace pestle::text {

/// Rearranges turns into those that a template takes. What it cannot show of calls and results is written
/// into their text. Throws for a result that answers no call.
std::vector<Turn> adapt_turns(std::vector<Turn> turns, const Dialect& dialect);

/// For a template that shows no tools. They go in the first turn, as not every template takes a system
/// message.
void describe_tools(const Json& tools, const Dialect& dialect, Turn& first);

/// Gives each tool and each of its properties the members that some templates cannot do without.
Json completed_tools(Json tools);

}  // namespace pestle::text
