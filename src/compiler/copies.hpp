#pragma once

#include "ir/node.hpp"

namespace pestle::compiler {

/// Adds a copy wherever a fused array program uses a view that its user cannot read, and gives each result
/// a kernel of its own.
ir::Value add_copies(const ir::Value& results);

}  // namespace pestle::compiler
