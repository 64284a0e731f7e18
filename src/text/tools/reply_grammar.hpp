// What a chat reply must be, for its calls and its schema to hold.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pestle/service.hpp"
#include "text/grammar/grammar.hpp"
#include "text/tools/markup.hpp"

namespace pestle::text {

/// What a reply must be after any thinking.
struct ReplyGrammar {
  Grammar usual;
  /// If set, the model chooses between these and `usual`; see `calls_or_answer`.
  std::optional<Grammar> calls;
};

/// Calls, or else text, which is `json` if that is given. Empty if anything may be said. Throws if a tool's
/// schema has to be enforced and cannot be.
std::optional<ReplyGrammar> answer_grammar(const ChatFormat& format, CallForm form,
                                           const std::optional<Grammar>& json, GrammarBudget& budget);

/// Thinking, which the prompt has opened, and then `answer`.
Grammar after_thinking(const Grammar& answer);
/// The same where the model may choose whether to think.
Grammar after_any_thinking(const Grammar& answer);

/// In free text, the starts of a call with no marker that `answer_grammar` holds to its tool's schema. Empty
/// if it holds none.
std::vector<std::string> guarded_openings(const ChatFormat& format);

}  // namespace pestle::text
