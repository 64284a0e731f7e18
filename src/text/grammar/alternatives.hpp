// Multiplies out the keywords that combine schemas, which leaves a choice between plain shapes.
#pragma once

#include <vector>

#include "text/grammar/schema.hpp"

namespace pestle::text {

class Negations;

/// A value satisfies `schemas` if it has all the shapes of one of the results. That is the narrow reading.
/// Without `negations` it is the wide one, in which `not` is left out and `oneOf` counts as `anyOf`.
std::vector<Conjunction> alternatives_of(const Conjunction& schemas, Negations* negations,
                                         GrammarBudget& budget);

/// The shapes of one alternative as one.
Shape merge_shapes(const Conjunction& alternative, Width width, GrammarBudget& budget);

/// Less those that no type is left for.
std::vector<Shape> merge_each(const std::vector<Conjunction>& alternatives, Width width,
                              GrammarBudget& budget);
/// The merged alternatives of the wide reading.
std::vector<Shape> wide_shapes_of(const Conjunction& schemas, GrammarBudget& budget);

/// `schemas`, and all that they reach through `$ref` and `allOf`.
Conjunction with_all_parts(const Conjunction& schemas, GrammarBudget& budget);

}  // namespace pestle::text
