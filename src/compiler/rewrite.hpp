#pragma once

#include <map>
#include <span>
#include <string_view>

#include "compiler/pattern.hpp"

namespace pestle::compiler {

struct Rule {
  std::string_view name;
  Pattern pattern;
  /// The matched node's replacement, or null to leave it.
  ir::Value (*result)(const Match&);
};

/// How often each rule fired.
using RuleCounts = std::map<std::string_view, int>;

/// Applies `rules`, users before their inputs, until none fires.
/// Equal nodes become one (counted as `repeated-code`), and what the result no longer reaches is gone.
ir::Value rewrite(ir::Value result, std::span<const Rule> rules, RuleCounts& counts);

}  // namespace pestle::compiler
