#include "text/grammar/language.hpp"

#include <algorithm>
#include <utility>

#include "text/grammar/regex_automaton.hpp"

namespace pestle::text {

Language::Language(const std::string& pattern, GrammarBudget& budget)
    : narrow_(regex_automaton(pattern, budget)), wide_pattern_(pattern) {}

Language::Language(const StringFormat& format, GrammarBudget& budget)
    : narrow_(regex_automaton(format.pattern, budget)),
      wide_pattern_(format.outline),
      max_length_(format.max_length),
      is_format_(true) {}

Language::Language(Automaton exact) : narrow_(std::move(exact)) {}

const Automaton& Language::strings(Width width, GrammarBudget& budget) const {
  if (width == Width::narrow || !wide_pattern_) return narrow_;
  if (!wide_) wide_ = regex_automaton(*wide_pattern_, budget, Width::wide);
  return *wide_;
}

bool Language::holds(std::u32string_view text, Width width, GrammarBudget& budget) const {
  budget.spend(1 + text.size() / 8);
  if (text.size() <= max_length_ && narrow_.matches(text)) return true;
  const auto is_undisputed = [](char32_t character) { return character >= ' ' && character <= '~'; };
  if (width == Width::narrow || (!is_format_ && std::ranges::all_of(text, is_undisputed))) return false;
  return strings(Width::wide, budget).matches(text);
}

const std::shared_ptr<const Language>& Language::outside(GrammarBudget& budget) const {
  if (!outside_) outside_ = std::make_shared<const Language>(strings(Width::wide, budget).complement(budget));
  return outside_;
}

}  // namespace pestle::text
