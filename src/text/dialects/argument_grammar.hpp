#pragma once

#include "pestle/service.hpp"
#include "text/dialects/reply_form.hpp"
#include "text/grammar/grammar.hpp"

namespace pestle::text {

/// The arguments that `tool` takes, in the form's syntax. Throws if it is strict and that cannot be enforced.
Grammar argument_grammar(const CallForm& form, const Tool& tool, GrammarBudget& budget);

}  // namespace pestle::text
