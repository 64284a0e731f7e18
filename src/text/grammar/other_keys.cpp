#include "text/grammar/other_keys.hpp"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

namespace pestle::text {
namespace {

/// Past this many, keys that match several patterns are not written: their groups double with each pattern.
constexpr std::size_t many_groups = 64;

struct Keys {
  Automaton strings;
  std::set<const Language*> patterns;
};

void split_keys(std::vector<Keys>& groups, const Language& pattern, GrammarBudget& budget) {
  for (Keys& group : std::exchange(groups, {})) {
    Keys matching{group.strings.intersect(pattern.strings(Width::narrow, budget), budget), group.patterns};
    matching.patterns.insert(&pattern);
    group.strings = group.strings.subtract(pattern.strings(Width::wide, budget), budget);
    if (!group.strings.empty()) groups.push_back(std::move(group));
    if (!matching.strings.empty()) groups.push_back(std::move(matching));
  }
  if (groups.size() > many_groups)
    std::erase_if(groups, [](const Keys& group) { return group.patterns.size() > 1; });
}

Automaton named_keys(const ObjectRules& rules, GrammarBudget& budget) {
  std::vector<std::u32string> names;
  const auto add_names = [&](const ObjectRules& object) {
    for (const std::string& name : object.order) names.push_back(as_characters(name));
    for (const std::string& name : object.required) names.push_back(as_characters(name));
  };
  add_names(rules);
  for (const auto& exclusion : rules.exclusions) add_names(*exclusion);
  return Automaton::of_words(std::move(names), budget);
}

}  // namespace

std::vector<KeyGroup> other_keys(const ObjectRules& rules, const std::vector<Shape>& names, bool is_open,
                                 ValueCompiler& compiler) {
  GrammarBudget& budget = compiler.budget();
  const std::vector<const Language*> own = rules.patterns();
  if (!is_open && own.empty()) return {};
  std::vector<const Language*> patterns = own;
  for (const auto& exclusion : rules.exclusions) {
    for (const Language* pattern : exclusion->patterns()) {
      if (std::ranges::count(patterns, pattern) == 0) patterns.push_back(pattern);
    }
  }
  const Automaton named = named_keys(rules, budget);

  std::vector<KeyGroup> all;
  for (const Shape& shape : names) {
    if (shape.scalars || (shape.types & json_type::string) == 0) continue;
    if (patterns.empty() && named.empty()) {
      all.push_back({compiler.scalars().any_key(shape.string)});
      continue;
    }
    std::vector<Keys> groups{{shape.string.automaton(Width::narrow, budget).subtract(named, budget)}};
    for (const Language* pattern : patterns) split_keys(groups, *pattern, budget);
    for (Keys& group : groups) {
      const auto matches = [&](const Language* pattern) { return group.patterns.contains(pattern); };
      if (is_open || std::ranges::any_of(own, matches))
        all.push_back({compiler.scalars().key(shape.string, std::move(group.strings)), group.patterns});
    }
  }
  return all;
}

}  // namespace pestle::text
