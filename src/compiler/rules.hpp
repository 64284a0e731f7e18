#pragma once

#include <vector>

#include "compiler/rewrite.hpp"

namespace pestle::compiler {

/// Every rewrite rule, in stages that each run to a fixed point. No rule changes a result's bits.
const std::vector<std::vector<Rule>>& rule_stages();

/// These change the rounding, and so are part of what an array program means: they apply on every machine and
/// at every size. Models never get them.
const std::vector<Rule>& rounding_rules();

}  // namespace pestle::compiler
