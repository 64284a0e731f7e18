#include "text/grammar/negations.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <utility>

#include "text/grammar/alternatives.hpp"
#include "text/grammar/overlap.hpp"

namespace pestle::text {
namespace {

Number just_below(Number bound) { return std::nextafter(bound, -NumberRules::infinity); }
Number just_above(Number bound) { return std::nextafter(bound, NumberRules::infinity); }

std::vector<CountRange> counts_outside(CountRange range) {
  std::vector<CountRange> others;
  if (range.least > 0) others.push_back({0, range.least - 1});
  if (range.most != Grammar::unbounded) others.push_back({range.most + 1});
  return others;
}

std::vector<Shape> values_other_than(const Scalars& scalars, GrammarBudget& budget) {
  Shape unlisted;
  std::vector<std::u32string> strings;
  std::set<Number> numbers;
  for (const auto& [spelling, scalar] : scalars) {
    if (scalar.type == json_type::string) strings.push_back(as_characters(scalar.string));
    if ((scalar.type & json_type::number) != 0) numbers.insert(scalar.number);
    unlisted.types &= ~(scalar.type & (json_type::null | json_type::boolean));
  }
  if (!strings.empty()) {
    unlisted.string.languages = {
        std::make_shared<const Language>(Automaton::of_words(std::move(strings), budget).complement(budget))};
  }
  std::vector<Shape> ways;
  if (scalars.contains("true") != scalars.contains("false")) {
    const Scalars other{{scalars.contains("true") ? "false" : "true", {json_type::boolean}}};
    ways.push_back({.types = json_type::boolean, .scalars = other});
  }
  for (const Number number : numbers) {
    ways.push_back({.types = json_type::number, .number = {unlisted.number.minimum, just_below(number)}});
    unlisted.number.minimum = just_above(number);
  }
  ways.push_back(std::move(unlisted));
  return ways;
}

void add_number_violations(const NumberRules& rules, std::vector<Shape>& ways) {
  const auto add = [&](NumberRules other) {
    ways.push_back({.types = json_type::number, .number = std::move(other)});
  };
  if (std::isfinite(rules.minimum)) add({.maximum = just_below(rules.minimum)});
  if (std::isfinite(rules.maximum)) add({.minimum = just_above(rules.maximum)});
  for (const Number step : rules.multiple_of) add({.no_multiple_of = {step}});
}

void add_string_violations(const StringRules& rules, std::vector<Shape>& ways, GrammarBudget& budget) {
  for (const CountRange length : counts_outside(rules.length))
    ways.push_back({.types = json_type::string, .string = {.length = length}});
  for (const auto& language : rules.languages)
    ways.push_back({.types = json_type::string, .string = {.languages = {language->outside(budget)}}});
}

/// Its properties stay together: as alternatives, those of several objects would multiply.
void add_object_violations(const ObjectRules& rules, std::vector<Shape>& ways) {
  for (const CountRange count : counts_outside(rules.count))
    ways.push_back({.types = json_type::object, .object = {.count = count}});
  if (rules.required.empty() && rules.tables.empty()) return;
  ways.push_back(
      {.types = json_type::object, .object = {.exclusions = {std::make_shared<const ObjectRules>(rules)}}});
}

}  // namespace

const Schema* Negations::add(Schema schema) {
  budget_.spend(16 + schema.path.size() / 16);
  return &schemas_.emplace_back(std::move(schema));
}

const Schema* Negations::failing(const Conjunction& schemas) {
  const Schema*& known = failing_[schemas];
  if (known == nullptr) known = add({.path = path_of(schemas), .nots = {schemas}});
  return known;
}

const Schema* Negations::violations(const Conjunction& schemas) {
  const Schema*& known = violations_[schemas];
  if (known != nullptr) return known;
  const std::string path = path_of(schemas);
  std::vector<const Schema*> ways;
  const auto add_shapes = [&](std::vector<Shape> shapes) {
    for (Shape& shape : shapes) ways.push_back(add({.path = path, .shape = std::move(shape)}));
  };
  Shape merged;
  for (const Schema* schema : with_all_parts(schemas, budget_)) {
    // Any value might fail the keyword that was left out.
    if (schema->is_partial) return known = add({.path = path});
    add_combinator_violations(*schema, ways);
    if (!schema->shape) continue;
    if (schema->shape->scalars) {
      add_shapes(values_other_than(*schema->shape->scalars, budget_));
    } else {
      merged.narrow(*schema->shape, Width::wide, budget_);
    }
  }
  add_shapes(shapes_outside(merged));
  return known = add({.path = path, .choices = {{std::move(ways), "negation of the schema"}}});
}

void Negations::add_combinator_violations(const Schema& schema, std::vector<const Schema*>& ways) {
  for (const Conjunction& banned : schema.nots) ways.push_back(add({.path = schema.path, .all_of = banned}));
  for (const Schema::Choice& choice : schema.choices) {
    Schema none{.path = schema.path};
    for (const Schema* branch : choice.branches) none.nots.push_back({branch});
    ways.push_back(add(std::move(none)));
    if (!choice.is_exclusive) continue;
    const std::vector<Conjunction> overlaps = overlaps_of(choice.branches, schema, budget_);
    for (std::size_t i = 0; i < overlaps.size(); ++i) {
      if (!overlaps[i].empty())
        ways.push_back(
            add({.path = schema.path, .all_of = {choice.branches[i]}, .choices = {{overlaps[i]}}}));
    }
  }
}

std::vector<Shape> Negations::shapes_outside(const Shape& shape) {
  const auto may_be = [&](unsigned types) { return (shape.types & types) != 0; };
  std::vector<Shape> ways;
  if (shape.types != json_type::any) ways.push_back({.types = json_type::any & ~shape.types});
  if (may_be(json_type::number)) add_number_violations(shape.number, ways);
  if (may_be(json_type::string)) add_string_violations(shape.string, ways, budget_);
  if (may_be(json_type::array)) add_array_violations(shape.array, ways);
  if (may_be(json_type::object)) add_object_violations(shape.object, ways);
  return ways;
}

void Negations::add_array_violations(const ArrayRules& rules, std::vector<Shape>& ways) {
  const auto add_way = [&](ArrayRules other) {
    ways.push_back({.types = json_type::array, .array = std::move(other)});
  };
  for (const CountRange count : counts_outside(rules.count)) add_way({.count = count});
  for (std::uint32_t i = 0; i < rules.prefix.size(); ++i) {
    budget_.spend(i);
    std::vector<Conjunction> prefix(i);
    prefix.push_back({failing(rules.prefix[i])});
    add_way({.count = {i + 1}, .prefix = std::move(prefix)});
  }
  if (!rules.rest.empty()) add_way({.tallies = {{failing(rules.rest), {1}, rules.prefix.size()}}});
  for (const ArrayRules::Tally& tally : rules.tallies) {
    for (const CountRange count : counts_outside(tally.count)) add_way({.tallies = {{tally.schema, count}}});
  }
}

const std::vector<const Schema*>& Negations::exclusive_branches(const Schema& owner,
                                                                const Schema::Choice& choice) {
  std::vector<const Schema*>& branches = branches_[&choice];
  if (!branches.empty()) return branches;
  const std::vector<Conjunction> overlaps =
      for_keywords(choice.keyword, [&] { return overlaps_of(choice.branches, owner, budget_); });
  for (const Schema* branch : choice.branches) {
    Schema alone{.path = branch->path, .all_of = {branch}};
    for (const Schema* other : overlaps[branches.size()]) alone.nots.push_back({other});
    branches.push_back(alone.nots.empty() ? branch : add(std::move(alone)));
  }
  return branches;
}

}  // namespace pestle::text
