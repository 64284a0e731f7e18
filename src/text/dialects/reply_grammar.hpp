// What a chat reply must be, for its calls and its schema to hold.
#pragma once

#include <optional>

#include "pestle/service.hpp"
#include "text/dialects/reply_parser.hpp"
#include "text/grammar/grammar.hpp"

namespace pestle::text {

/// What a reply must be after any thinking.
struct ReplyGrammar {
  Grammar usual;
  /// If set, the model chooses between these and `usual`; see `calls_or_answer`.
  std::optional<Grammar> calls;
};

/// How to read the replies. `has_grammar` says whether the request constrains their text.
ReplySyntax reply_syntax(const ReplyForm& form, const ChatFormat& format, bool has_grammar);

/// Calls, or else text, which is `text` if that is given. Empty if anything may be said. Throws if a tool's
/// schema has to be enforced and cannot be.
std::optional<ReplyGrammar> answer_grammar(const ReplyForm& form, const ChatFormat& format,
                                           const std::optional<Grammar>& text, GrammarBudget& budget);

/// Any thinking that the reply may have from that start, and then `answer`.
Grammar after_thinking(const ReplyForm& form, ReplyStart start, const Grammar& answer);

}  // namespace pestle::text
