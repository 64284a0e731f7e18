#pragma once

#include "blas/activation.hpp"
#include "codegen/loops.hpp"

namespace pestle::codegen {

/// Appends to `loop` the very operations that the precompiled kernels use.
Term append_activation(LoopProgram& program, int loop, Activation activation, Term x);

}  // namespace pestle::codegen
