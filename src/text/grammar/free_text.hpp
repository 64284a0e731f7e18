// Automata over bytes that watch any text for trigger strings.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "text/grammar/automaton.hpp"

namespace pestle::text {

using Triggers = std::set<std::string, std::less<>>;

/// The texts that end with their first trigger. Each trigger has an accepting state of its own.
Automaton text_through_automaton(const Triggers& triggers, GrammarBudget& budget);
/// The texts that hold no trigger.
Automaton text_without_automaton(const Triggers& triggers, GrammarBudget& budget);

}  // namespace pestle::text
