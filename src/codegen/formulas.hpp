#pragma once

#include <span>

#include "codegen/loops.hpp"
#include "ir/node.hpp"

namespace pestle::codegen {

/// Adds an elementwise step's instructions to a loop, and returns its result.
Term append_step(LoopProgram& program, int loop, const ir::RegionStep& step, std::span<const Term> operands);

Term append_negation(LoopProgram& program, int loop, Term x);

}  // namespace pestle::codegen
