#include "text/grammar/overlap.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "text/grammar/alternatives.hpp"

namespace pestle::text {
namespace {

/// How far into properties and items a contradiction is looked for.
constexpr int max_proof_depth = 4;

bool all_are_empty(const Conjunction& schemas, int depth, GrammarBudget& budget) {
  return std::ranges::all_of(wide_shapes_of(schemas, budget),
                             [&](const Shape& shape) { return is_surely_empty(shape, depth, budget); });
}

/// The scalars that a branch limits each required property to, or without a name, the value itself. They tell
/// most branches apart cheaply.
using Tags = std::map<std::optional<std::string>, Scalars>;

Tags tags_of(const Conjunction& branch, GrammarBudget& budget) {
  const std::vector<Shape> shapes = wide_shapes_of(branch, budget);
  if (shapes.size() == 1 && shapes[0].scalars) return {{std::nullopt, *shapes[0].scalars}};
  if (shapes.size() != 1 || shapes[0].types != json_type::object) return {};
  Tags tags;
  for (const std::string& name : shapes[0].object.required) {
    const std::vector<Conjunction> values =
        alternatives_of(shapes[0].object.property(name, Width::wide, budget), nullptr, budget);
    if (values.size() != 1) continue;
    if (Shape value = merge_shapes(values[0], Width::wide, budget); value.scalars)
      tags[name] = std::move(*value.scalars);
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

bool is_surely_empty(const Shape& shape, int depth, GrammarBudget& budget) {
  const auto may_be = [&](unsigned types) { return (shape.types & types) != 0; };
  // Only where two schemas meet can they contradict each other.
  const auto conflicts = [&](const Conjunction& child) {
    if (child.size() == 1) return child[0]->shape && child[0]->shape->types == 0;
    return depth > 0 && !child.empty() && all_are_empty(child, depth - 1, budget);
  };
  if (shape.scalars || may_be(json_type::null | json_type::boolean)) return shape.types == 0;
  if (const NumberRules& number = shape.number;
      may_be(json_type::number) &&
      (may_be(json_type::fraction) ? number.minimum : std::ceil(number.minimum)) <= number.maximum)
    return false;
  if (may_be(json_type::string) && shape.string.has_any(Width::wide, budget)) return false;
  if (const ArrayRules& array = shape.array; may_be(json_type::array)) {
    bool empty = array.count.least > array.count.most;
    for (std::size_t i = 0; !empty && i < array.count.least && i <= array.prefix.size(); ++i)
      empty = conflicts(array.item(i));
    if (!empty) return false;
  }
  const ObjectRules& object = shape.object;
  return !may_be(json_type::object) || std::ranges::any_of(object.required, [&](const std::string& name) {
    return conflicts(object.property(name, Width::wide, budget));
  });
}

bool is_surely_empty(const Conjunction& schemas, GrammarBudget& budget) {
  return all_are_empty(schemas, max_proof_depth, budget);
}

std::vector<Conjunction> overlaps_of(const std::vector<const Schema*>& branches, const Schema& owner,
                                     GrammarBudget& budget) {
  std::vector<Conjunction> overlaps(branches.size());
  std::vector<Tags> tags;
  for (std::size_t j = 0; j < branches.size(); ++j) {
    tags.push_back(tags_of({branches[j], &owner}, budget));
    for (std::size_t i = 0; i < j; ++i) {
      if (differ(tags[i], tags[j], budget) || is_surely_empty({branches[i], branches[j], &owner}, budget))
        continue;
      overlaps[i].push_back(branches[j]);
      overlaps[j].push_back(branches[i]);
    }
  }
  return overlaps;
}

}  // namespace pestle::text
