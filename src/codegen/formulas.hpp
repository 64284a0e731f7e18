#pragma once

#include <span>

#include "codegen/loops.hpp"
#include "ir/ops/region.hpp"

namespace pestle::codegen {

/// Adds an elementwise step's instructions to a loop, and returns its result.
Term append_step(LoopProgram& program, int loop, const ir::RegionStep& step, std::span<const Term> operands);

/// The same bits as an `exp` step, in fewer instructions, where x cannot be above 0.
Term append_falling_exp(LoopProgram& program, int loop, Term x);

Term append_negation(LoopProgram& program, int loop, Term x);

}  // namespace pestle::codegen
