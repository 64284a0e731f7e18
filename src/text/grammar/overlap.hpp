// Proves that no value satisfies several schemas at once. It reads them widely, so a proof holds for any
// validator.
#pragma once

#include <cstddef>
#include <vector>

#include "text/grammar/schema.hpp"

namespace pestle::text {

/// Looks `depth` deep into properties and items.
bool is_surely_empty(const Shape& shape, int depth, GrammarBudget& budget);
bool is_surely_empty(const Conjunction& schemas, GrammarBudget& budget);

/// For each of the `branches` of a choice in `owner`, the others that may hold with it.
std::vector<Conjunction> overlaps_of(const std::vector<const Schema*>& branches, const Schema& owner,
                                     GrammarBudget& budget);

}  // namespace pestle::text
