// The calls that a request allows, as the model's dialect writes them.
#pragma once

#include <string>
#include <vector>

#include "pestle/service.hpp"
#include "text/dialects/reply_form.hpp"
#include "text/grammar/grammar.hpp"

namespace pestle::text {

/// The markup itself. Beside a tag, the model may choose its own spaces.
Grammar grammar_of(const Pattern& pattern, const std::string& name = {});

/// In free text, what starts a call and so turns on its grammar.
std::vector<std::string> call_triggers(const ReplyForm& form, const std::vector<Tool>& tools);

class CallGrammar {
 public:
  /// Throws if a strict tool's schema cannot be enforced. Of another's, as much as can be is.
  CallGrammar(const ReplyForm& form, const ChatFormat& format, GrammarBudget& budget);

  /// After the calls the model is free, and the parser ends the reply unless it starts another. Left to
  /// choose only between a call and the end, a model that wants to say something else repeats itself.
  Grammar from_the_start() const;
  /// Free text, in which whatever the parser would take for a call is one.
  Grammar among_text() const;

 private:
  /// The rest of a call, from within `head`, and then any more calls and the closing. With no `tool`, it is a
  /// call of any.
  Grammar rest_of_calls(std::size_t form, const Pattern& head, const Tool* tool = nullptr) const;
  Grammar rest_of_call(std::size_t form, const Pattern& head, const Tool* tool = nullptr) const;

  const ReplyForm& form_;
  const ChatFormat& format_;
  std::vector<std::vector<Grammar>> arguments_;  ///< For each of the model's own forms, and each tool.
  std::vector<Grammar> sequels_;                 ///< What follows a call, for each form.
};

}  // namespace pestle::text
