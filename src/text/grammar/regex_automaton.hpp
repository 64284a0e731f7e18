#pragma once

#include <string_view>

#include "text/grammar/automaton.hpp"
#include "text/grammar/width.hpp"

namespace pestle::text {

// All of these read characters.

/// The texts in which the ECMAScript expression `pattern` is found.
Automaton regex_automaton(std::string_view pattern, GrammarBudget& budget, Width width = Width::narrow);

/// The texts that the Python expression `pattern` matches from end to end.
Automaton whole_match_automaton(std::string_view pattern, GrammarBudget& budget);

/// The texts in which `part` is found.
Automaton texts_holding(std::string_view part, GrammarBudget& budget);

}  // namespace pestle::text
