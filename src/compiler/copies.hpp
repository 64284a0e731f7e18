#pragma once

#include "ir/node.hpp"

namespace pestle::compiler {

/// Whether the operation finds its first operand's values by their number, so that rows can have no gaps.
bool reads_flat(ir::Op op);

/// Adds a copy wherever a fused array program uses a view that its user cannot read, and gives each result
/// a kernel of its own.
ir::Value add_copies(const ir::Value& results);

}  // namespace pestle::compiler
