// What the compiler made of a graph.
#pragma once

#include <string>

#include "compiler/plan.hpp"

namespace pestle::tune {

/// `graph` is what `plan` was compiled from. Operations that are alike are counted together, unless `full`,
/// which also gives each region's loops and each value's place.
std::string explain(const ir::Value& graph, const compiler::Plan& plan, bool full);

/// One object, on one line.
std::string explain_as_json(const ir::Value& graph, const compiler::Plan& plan);

}  // namespace pestle::tune
