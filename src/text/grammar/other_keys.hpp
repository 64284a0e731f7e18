// The keys that an object does not declare, in groups that the same patterns match.
#pragma once

#include <set>
#include <vector>

#include "text/grammar/value_compiler.hpp"

namespace pestle::text {

struct KeyGroup {
  const GrammarNode* key = nullptr;
  std::set<const Language*> patterns;
};

/// `names` are the shapes of `propertyNames`. Unless it `is_open`, a key must match one of the object's
/// patterns. No key is one that an exclusion names.
std::vector<KeyGroup> other_keys(const ObjectRules& rules, const std::vector<Shape>& names, bool is_open,
                                 ValueCompiler& compiler);

}  // namespace pestle::text
