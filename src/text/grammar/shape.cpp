#include "text/grammar/shape.hpp"

#include <algorithm>

#include "formats/json_text.hpp"

namespace pestle::text {
namespace {

constexpr std::size_t max_tallies = 16;

/// What copying a member costs, beside its text.
std::size_t steps_for(const std::string& text) { return 2 + text.size() / 16; }

void narrow_count(CountRange& range, const CountRange& other) {
  range = {std::max(range.least, other.least), std::min(range.most, other.most)};
}

void narrow_array(ArrayRules& rules, const ArrayRules& other, GrammarBudget& budget) {
  narrow_count(rules.count, other.count);
  if (rules.prefix.size() < other.prefix.size()) rules.prefix.resize(other.prefix.size(), rules.rest);
  for (std::size_t i = 0; i < rules.prefix.size(); ++i) conjoin(rules.prefix[i], other.item(i), budget);
  conjoin(rules.rest, other.rest, budget);
  rules.tallies.insert(rules.tallies.end(), other.tallies.begin(), other.tallies.end());
  if (rules.tallies.size() > max_tallies)
    reject_argument("too complex: an array has over the limit of {} rules such as 'contains'", max_tallies);
  rules.is_unique |= other.is_unique;
}

void add_names(std::set<std::string>& names, const std::set<std::string>& more, GrammarBudget& budget) {
  for (const std::string& name : more) {
    budget.spend(steps_for(name));
    names.insert(name);
  }
}

void narrow_object(ObjectRules& rules, const ObjectRules& other, GrammarBudget& budget) {
  narrow_count(rules.count, other.count);
  for (const std::string& name : other.order) {
    budget.spend(steps_for(name));
    rules.declare(name);
  }
  add_names(rules.required, other.required, budget);
  add_names(rules.mentioned, other.mentioned, budget);
  budget.spend(1 + other.tables.size() + other.exclusions.size());
  rules.tables.insert(rules.tables.end(), other.tables.begin(), other.tables.end());
  rules.exclusions.insert(rules.exclusions.end(), other.exclusions.begin(), other.exclusions.end());
  conjoin(rules.names, other.names, budget);
  rules.lists_properties |= other.lists_properties;
  rules.mentions_others |= other.mentions_others;
}

bool admits_scalar(const Shape& shape, const Scalar& scalar, Width width, GrammarBudget& budget) {
  if ((shape.types & scalar.type) == 0) return false;
  if (scalar.type == json_type::string) return shape.string.admits(scalar.string, width, budget);
  budget.spend(4 * (shape.number.multiple_of.size() + shape.number.no_multiple_of.size()));
  return (scalar.type & json_type::number) == 0 || shape.number.admits(scalar.number);
}

}  // namespace

void conjoin(Conjunction& all, const Conjunction& more, GrammarBudget& budget) {
  budget.spend(1 + more.size() * (1 + all.size() / 16));
  for (const Schema* schema : more) {
    if (std::find(all.begin(), all.end(), schema) == all.end()) all.push_back(schema);
  }
}

std::optional<Scalars> scalars_of_type(unsigned type) {
  if (type == json_type::null) return Scalars{{"null", {type}}};
  if (type == json_type::boolean) return Scalars{{"false", {type}}, {"true", {type}}};
  return std::nullopt;
}

CountRange CountRange::after(std::size_t done) const {
  const auto reduced = [&](std::uint32_t count) -> std::uint32_t {
    return count == Grammar::unbounded ? count : count - std::min<std::size_t>(count, done);
  };
  return {reduced(least), reduced(most)};
}

std::uint32_t StringRules::max_length(Width width) const {
  std::uint32_t most = length.most;
  for (const auto& language : languages) most = std::min(most, language->max_length());
  return width == Width::narrow ? most : length.most;
}

bool StringRules::admits(std::string_view text, Width width, GrammarBudget& budget) const {
  const std::u32string characters = as_characters(text);
  return characters.size() >= length.least && characters.size() <= length.most &&
         std::ranges::all_of(
             languages, [&](const auto& language) { return language->holds(characters, width, budget); });
}

bool StringRules::has_any(Width width, GrammarBudget& budget) const {
  if (languages.empty()) return length.least <= length.most;
  const Automaton strings = automaton(width, budget);
  return !strings.empty() && strings[0].distance <= max_length(width);
}

Automaton StringRules::automaton(Width width, GrammarBudget& budget) const {
  if (length.least > length.most) return {};
  std::string names = length.least > 0 ? "'minLength'" : "";
  for (const std::string_view keyword : keywords)
    names += fmt::format("{}'{}'", names.empty() ? "" : " with ", keyword);
  return for_keywords(names.empty() ? "'type'" : names, [&] {
    Automaton common = Automaton::of_length(length.least, budget);
    for (const auto& language : languages)
      common = common.intersect(language->strings(width, budget), budget);
    return common;
  });
}

std::vector<const Language*> ObjectRules::patterns() const {
  std::vector<const Language*> all;
  std::set<const Language*> seen;
  for (const auto& table : tables) {
    for (const auto& [pattern, schema] : table->patterned) {
      if (seen.insert(pattern.get()).second) all.push_back(pattern.get());
    }
  }
  return all;
}

Conjunction ObjectRules::property(const std::string& name, Width width, GrammarBudget& budget) const {
  Conjunction all;
  for (const auto& table : tables) {
    budget.spend(1);
    const auto named = table->named.find(name);
    bool is_other = named == table->named.end();
    if (!is_other) conjoin(all, {named->second}, budget);
    // Where validators differ on a match, the narrow reading asks for both schemas and the wide one for
    // neither.
    for (const auto& [pattern, schema] : table->patterned) {
      const std::u32string key = as_characters(name);
      if (pattern->holds(key, opposite(width), budget)) conjoin(all, {schema}, budget);
      if (pattern->holds(key, width, budget)) is_other = false;
    }
    if (is_other && table->others != nullptr) conjoin(all, {table->others}, budget);
  }
  return all;
}

Conjunction ObjectRules::other(const std::set<const Language*>& matching) const {
  Conjunction all;
  for (const auto& table : tables) {
    const std::size_t before = all.size();
    for (const auto& [pattern, schema] : table->patterned) {
      if (matching.contains(pattern.get())) all.push_back(schema);
    }
    if (all.size() == before && table->others != nullptr) all.push_back(table->others);
  }
  return all;
}

void ObjectRules::declare(const std::string& name) {
  if (declared.insert(name).second) order.push_back(name);
}

void ObjectRules::declare_mentioned() {
  for (const std::string& name : required) declare(name);
  for (const std::string& name : mentioned) declare(name);
}

void Shape::narrow(const Shape& other, Width width, GrammarBudget& budget) {
  states_type |= other.states_type;
  is_nullable |= other.is_nullable;
  types &= other.types;
  number.minimum = std::max(number.minimum, other.number.minimum);
  number.maximum = std::min(number.maximum, other.number.maximum);
  for (const Number step : other.number.multiple_of) number.multiple_of.push_back(step);
  for (const Number step : other.number.no_multiple_of) number.no_multiple_of.push_back(step);
  narrow_count(string.length, other.string.length);
  string.languages.insert(other.string.languages.begin(), other.string.languages.end());
  string.keywords.insert(other.string.keywords.begin(), other.string.keywords.end());
  narrow_array(array, other.array, budget);
  narrow_object(object, other.object, budget);

  if (!scalars) scalars = other.scalars;
  if (!scalars) return;
  std::erase_if(*scalars, [&](const auto& entry) {
    budget.spend(steps_for(entry.first));
    return (other.scalars && !other.scalars->contains(entry.first)) ||
           !admits_scalar(*this, entry.second, width, budget);
  });
  types = 0;
  for (const auto& [spelling, scalar] : *scalars) types |= scalar.type;
}

unsigned Shape::written_types() const {
  if (states_type || !object.lists_properties || (types & json_type::object) == 0) return types;
  return json_type::object | (is_nullable ? types & json_type::null : 0);
}

bool Shape::admits_string(const std::string& text, GrammarBudget& budget) const {
  budget.spend(steps_for(text));
  if (scalars) return scalars->contains(JsonText(text).text());
  return (types & json_type::string) != 0 && string.admits(text, Width::narrow, budget);
}

}  // namespace pestle::text
