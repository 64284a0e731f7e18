#include "text/grammar/alternatives.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "text/grammar/negations.hpp"
#include "text/grammar/overlap.hpp"

namespace pestle::text {
namespace {

constexpr std::size_t max_alternatives = 1024;
/// Above this many, it pays to look into their properties for contradictions.
constexpr std::size_t many_alternatives = 16;

bool holds(const Conjunction& all, const Schema* schema) {
  return std::find(all.begin(), all.end(), schema) != all.end();
}

class Multiplier {
 public:
  Multiplier(const Conjunction& schemas, Negations* negations, GrammarBudget& budget)
      : certain_(with_all_parts(schemas, budget)), negations_(negations), budget_(budget) {}

  void add(const Schema* schema, std::vector<Conjunction>& alternatives) {
    std::vector<Conjunction> lacking;
    for (Conjunction& alternative : std::exchange(alternatives, {})) {
      budget_.spend(2 + alternative.size() / 8);
      (holds(alternative, schema) ? alternatives : lacking).push_back(std::move(alternative));
    }
    if (lacking.empty()) return;
    // In this order, so that inherited properties are written first.
    for (const Schema* part : schema->all_of) add(part, lacking);
    for (Conjunction& alternative : lacking) alternative.push_back(schema);
    if (schema->shape) std::erase_if(lacking, [&](const Conjunction& all) { return plainly_clash(all); });
    for (const Schema::Choice& choice : schema->choices) {
      const bool is_exclusive = choice.is_exclusive && negations_ != nullptr;
      if (lacking.empty()) return;
      add_choice(*schema, choice,
                 is_exclusive ? negations_->exclusive_branches(*schema, choice) : choice.branches, lacking);
    }
    for (const Conjunction& banned : schema->nots) {
      if (negations_ != nullptr && !lacking.empty()) add(negations_->violations(banned), lacking);
    }
    std::move(lacking.begin(), lacking.end(), std::back_inserter(alternatives));
  }

 private:
  void add_choice(const Schema& owner, const Schema::Choice& choice,
                  const std::vector<const Schema*>& branches, std::vector<Conjunction>& alternatives) {
    const std::size_t count_before = alternatives.size();
    for (Conjunction& before : std::exchange(alternatives, {})) {
      budget_.spend((1 + branches.size() / 16) * (1 + before.size() / 4));
      if (std::ranges::any_of(branches, [&](const Schema* branch) { return holds(before, branch); })) {
        alternatives.push_back(std::move(before));
        continue;
      }
      for (const Schema* branch : branches) {
        std::vector<Conjunction> taken{before};
        add(branch, taken);
        std::move(taken.begin(), taken.end(), std::back_inserter(alternatives));
        if (alternatives.size() > max_alternatives) {
          reject_argument("too complex: with the {} at {}, one value has over the limit of {} alternatives",
                          choice.keyword, owner.path, max_alternatives);
        }
      }
    }
    // A row of `if`s on one property would double them each time, though at most one can hold.
    if (negations_ != nullptr && count_before > 1 &&
        alternatives.size() > std::max(count_before, many_alternatives))
      std::erase_if(alternatives, [&](const Conjunction& all) { return clash_in_properties(all); });
  }

  /// In their types, or in their ranges of numbers.
  bool plainly_clash(const Conjunction& alternative) const {
    unsigned types = json_type::any;
    NumberRules range;
    for (const Conjunction* schemas : {&certain_, &alternative}) {
      for (const Schema* schema : *schemas) {
        if (!schema->shape) continue;
        types &= schema->shape->types;
        range.minimum = std::max(range.minimum, schema->shape->number.minimum);
        range.maximum = std::min(range.maximum, schema->shape->number.maximum);
      }
      budget_.spend(schemas->size() / 16);
    }
    return (types & ~(range.minimum > range.maximum ? json_type::number : 0)) == 0;
  }

  bool clash_in_properties(Conjunction alternative) const {
    conjoin(alternative, certain_, budget_);
    return is_surely_empty(merge_shapes(alternative, Width::narrow, budget_), 1, budget_);
  }

  /// Every alternative will come to hold these.
  Conjunction certain_;
  Negations* negations_;
  GrammarBudget& budget_;
};

/// Whether it lists properties and no type, and so means an object, and yet a negation has ruled objects out.
bool evades_object(const Conjunction& alternative) {
  const auto some = [&](const auto& test) {
    return std::ranges::any_of(alternative, [&](const Schema* schema) { return test(*schema->shape); });
  };
  return some([](const Shape& shape) { return shape.object.lists_properties; }) &&
         some([](const Shape& shape) { return (shape.types & json_type::object) == 0; }) &&
         !some([](const Shape& shape) { return shape.states_type; });
}

}  // namespace

std::vector<Conjunction> alternatives_of(const Conjunction& schemas, Negations* negations,
                                         GrammarBudget& budget) {
  std::vector<Conjunction> alternatives(1);
  Multiplier multiplier(schemas, negations, budget);
  for (const Schema* schema : schemas) multiplier.add(schema, alternatives);
  for (Conjunction& alternative : alternatives)
    std::erase_if(alternative, [](const Schema* schema) { return !schema->shape; });
  if (negations != nullptr && !std::ranges::all_of(alternatives, evades_object))
    std::erase_if(alternatives, evades_object);
  return alternatives;
}

Shape merge_shapes(const Conjunction& alternative, Width width, GrammarBudget& budget) {
  Shape merged;
  for (const Schema* schema : alternative) {
    if (schema->shape) merged.narrow(*schema->shape, width, budget);
  }
  return merged;
}

std::vector<Shape> merge_each(const std::vector<Conjunction>& alternatives, Width width,
                              GrammarBudget& budget) {
  std::vector<Shape> shapes;
  for (const Conjunction& alternative : alternatives) {
    if (Shape shape = merge_shapes(alternative, width, budget); shape.types != 0)
      shapes.push_back(std::move(shape));
  }
  return shapes;
}

std::vector<Shape> wide_shapes_of(const Conjunction& schemas, GrammarBudget& budget) {
  return merge_each(alternatives_of(schemas, nullptr, budget), Width::wide, budget);
}

Conjunction with_all_parts(const Conjunction& schemas, GrammarBudget& budget) {
  Conjunction all = schemas;
  for (std::size_t i = 0; i < all.size(); ++i) conjoin(all, all[i]->all_of, budget);
  return all;
}

}  // namespace pestle::text
