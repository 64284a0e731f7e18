#include "text/grammar/alternatives.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace pestle::text {
namespace {

constexpr std::size_t max_alternatives = 1024;
/// How far into properties and items the difference between two branches is looked for.
constexpr int max_proof_depth = 4;

bool holds(const Conjunction& all, const Schema* schema) {
  return std::find(all.begin(), all.end(), schema) != all.end();
}

void add_schema(const Schema* schema, std::vector<Conjunction>& alternatives, GrammarBudget& budget);

void add_choice(const Schema& owner, const Schema::Choice& choice, std::vector<Conjunction>& alternatives,
                GrammarBudget& budget) {
  for (Conjunction& before : std::exchange(alternatives, {})) {
    budget.spend((1 + choice.branches.size() / 16) * (1 + before.size() / 4));
    const auto is_taken = [&](const Schema* branch) { return holds(before, branch); };
    if (std::any_of(choice.branches.begin(), choice.branches.end(), is_taken)) {
      alternatives.push_back(std::move(before));
      continue;
    }
    for (const Schema* branch : choice.branches) {
      std::vector<Conjunction> taken{before};
      add_schema(branch, taken, budget);
      std::move(taken.begin(), taken.end(), std::back_inserter(alternatives));
      if (alternatives.size() > max_alternatives) {
        reject_argument("too complex: with the {} at {}, one value has over the limit of {} alternatives",
                        choice.exclusive ? "'oneOf'" : "'anyOf' or 'enum'", owner.path, max_alternatives);
      }
    }
  }
}

void add_schema(const Schema* schema, std::vector<Conjunction>& alternatives, GrammarBudget& budget) {
  std::vector<Conjunction> lacking;
  for (Conjunction& alternative : std::exchange(alternatives, {})) {
    budget.spend(2 + alternative.size() / 8);
    (holds(alternative, schema) ? alternatives : lacking).push_back(std::move(alternative));
  }
  if (lacking.empty()) return;
  // In this order, so that inherited properties are written first.
  for (const Schema* part : schema->all_of) add_schema(part, lacking, budget);
  for (Conjunction& alternative : lacking) alternative.push_back(schema);
  for (const Schema::Choice& choice : schema->choices) add_choice(*schema, choice, lacking, budget);
  std::move(lacking.begin(), lacking.end(), std::back_inserter(alternatives));
}

bool is_surely_empty(const Conjunction& schemas, int depth, GrammarBudget& budget);

bool is_surely_empty(const Shape& shape, int depth, GrammarBudget& budget) {
  const auto may_be = [&](unsigned types) { return (shape.types & types) != 0; };
  // Only where two schemas meet can they contradict each other.
  const auto conflicts = [&](const Conjunction& child) {
    return depth > 0 && child.size() > 1 && is_surely_empty(child, depth - 1, budget);
  };
  if (shape.scalars || may_be(json_type::null | json_type::boolean)) return false;
  if (may_be(json_type::number) &&
      !number_automaton(shape.number, !may_be(json_type::fraction), budget).empty())
    return false;
  if (may_be(json_type::string)) {
    const Automaton strings = shape.string.automaton(budget);
    if (!strings.empty() && strings[0].distance <= shape.string.length.most) return false;
  }
  if (const ArrayRules& array = shape.array; may_be(json_type::array)) {
    bool empty = array.count.least > array.count.most;
    for (std::size_t i = 0; !empty && i < array.count.least && i <= array.prefix.size(); ++i)
      empty = conflicts(array.item(i));
    if (!empty) return false;
  }
  const ObjectRules& object = shape.object;
  return !may_be(json_type::object) ||
         std::any_of(object.required.begin(), object.required.end(),
                     [&](const std::string& name) { return conflicts(object.property(name)); });
}

bool is_surely_empty(const Conjunction& schemas, int depth, GrammarBudget& budget) {
  const std::vector<Shape> shapes = shapes_of(schemas, budget);
  return std::all_of(shapes.begin(), shapes.end(),
                     [&](const Shape& shape) { return is_surely_empty(shape, depth, budget); });
}

/// The scalars that a branch limits each required property to, or without a name, the value itself. They tell
/// most branches apart cheaply.
using Tags = std::map<std::optional<std::string>, std::map<std::string, Scalar>>;

Tags tags_of(const Conjunction& branch, GrammarBudget& budget) {
  const std::vector<Shape> shapes = shapes_of(branch, budget);
  if (shapes.size() == 1 && shapes[0].scalars) return {{std::nullopt, *shapes[0].scalars}};
  if (shapes.size() != 1 || shapes[0].types != json_type::object) return {};
  Tags tags;
  for (const std::string& name : shapes[0].object.required) {
    const std::vector<Conjunction> values = alternatives_of(shapes[0].object.property(name), budget);
    if (values.size() != 1) continue;
    if (Shape value = merge_shapes(values[0], budget); value.scalars) tags[name] = std::move(*value.scalars);
  }
  return tags;
}

bool differ(const Tags& left, const Tags& right, GrammarBudget& budget) {
  return std::any_of(left.begin(), left.end(), [&](const auto& tag) {
    budget.spend(1 + tag.second.size());
    const auto other = right.find(tag.first);
    const auto is_shared = [&](const auto& value) { return other->second.contains(value.first); };
    return other != right.end() && std::none_of(tag.second.begin(), tag.second.end(), is_shared);
  });
}

}  // namespace

std::vector<Conjunction> alternatives_of(const Conjunction& schemas, GrammarBudget& budget) {
  std::vector<Conjunction> alternatives(1);
  for (const Schema* schema : schemas) add_schema(schema, alternatives, budget);
  for (Conjunction& alternative : alternatives)
    std::erase_if(alternative, [](const Schema* schema) { return !schema->shape; });
  return alternatives;
}

Shape merge_shapes(const Conjunction& alternative, GrammarBudget& budget) {
  Shape merged;
  for (const Schema* schema : alternative) merged.narrow(*schema->shape, budget);
  return merged;
}

std::vector<Shape> shapes_of(const Conjunction& schemas, GrammarBudget& budget) {
  std::vector<Shape> shapes;
  for (const Conjunction& alternative : alternatives_of(schemas, budget)) {
    if (Shape shape = merge_shapes(alternative, budget); shape.types != 0) shapes.push_back(std::move(shape));
  }
  return shapes;
}

void require_disjoint_branches(const Schema& schema, GrammarBudget& budget) {
  for (const auto& [branches, exclusive] : schema.choices) {
    std::vector<Tags> tags;
    for (std::size_t j = 0; exclusive && j < branches.size(); ++j) {
      tags.push_back(tags_of({branches[j], &schema}, budget));
      for (std::size_t i = 0; i < j; ++i) {
        const Conjunction both{branches[i], branches[j], &schema};
        const auto are_disjoint = [&] {
          return differ(tags[i], tags[j], budget) || is_surely_empty(both, max_proof_depth, budget);
        };
        if (for_keywords("'oneOf'", are_disjoint)) continue;
        reject_argument(
            "'oneOf' cannot be enforced, as a value may satisfy both branch {} and branch {}; use "
            "'anyOf', or give each branch its own type or a required 'const' property",
            i, j);
      }
    }
  }
}

}  // namespace pestle::text
