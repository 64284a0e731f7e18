// The spellings of the numbers that a schema allows.
#pragma once

#include <compare>
#include <limits>
#include <string>
#include <vector>

#include "text/grammar/automaton.hpp"

namespace pestle::text {

/// Holds every 64-bit integer and every double exactly.
using Number = long double;

struct NumberRules {
  static constexpr Number infinity = std::numeric_limits<Number>::infinity();

  /// Both are allowed. An exclusive bound is held as the next `Number` within it.
  Number minimum = -infinity;
  Number maximum = infinity;
  std::vector<Number> multiple_of = {};
  std::vector<Number> no_multiple_of = {};

  auto operator<=>(const NumberRules&) const = default;

  bool admits(Number value) const;
};

/// Over bytes. Digits are bounded, and only a number without rules may have an exponent. A spelling keeps to
/// the bounds both as written and once it is rounded to a double.
Automaton number_automaton(const NumberRules& rules, bool integers_only, GrammarBudget& budget);

/// Refuses a `multipleOf` that would take too many states.
void require_small_step(Number step);

/// Without an exponent: an integer exactly, and anything else as the shortest spelling of its double.
std::string decimal_text(Number value);

}  // namespace pestle::text
