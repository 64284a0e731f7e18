#pragma once

#include <vector>

#include "compiler/rewrite.hpp"

namespace pestle::compiler {

/// Every rewrite rule, in stages that each run to a fixed point. No rule changes a result's bits.
const std::vector<std::vector<Rule>>& rule_stages();

}  // namespace pestle::compiler
