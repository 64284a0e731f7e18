// Turns what must fail into what must hold, for `not`, `oneOf` and `if`.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "text/grammar/schema.hpp"

namespace pestle::text {

/// Owns the schemas that it makes. A way to fail that no grammar can express, such as a repeated item, is
/// left out. That only narrows what is written.
class Negations {
 public:
  explicit Negations(GrammarBudget& budget) : budget_(budget) {}

  bool empty() const { return schemas_.empty(); }

  /// The schema of the values that fail one of `schemas`. It costs little until it is multiplied out.
  const Schema* failing(const Conjunction& schemas);
  /// The same values, as a choice between the ways to fail.
  const Schema* violations(const Conjunction& schemas);
  /// The branches of a `oneOf`, each of which rules out the others.
  const std::vector<const Schema*>& exclusive_branches(const Schema& owner, const Schema::Choice& choice);

 private:
  const Schema* add(Schema schema);
  void add_combinator_violations(const Schema& schema, std::vector<const Schema*>& ways);
  /// `shape` has no scalars.
  std::vector<Shape> shapes_outside(const Shape& shape);
  void add_array_violations(const ArrayRules& rules, std::vector<Shape>& ways);

  GrammarBudget& budget_;
  std::deque<Schema> schemas_;
  std::map<Conjunction, const Schema*> failing_;
  std::map<Conjunction, const Schema*> violations_;
  std::map<const Schema::Choice*, std::vector<const Schema*>> branches_;
};

}  // namespace pestle::text
