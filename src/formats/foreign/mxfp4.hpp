// gpt-oss's experts: codes of FP4, and a power of two for each 32 of them.
#pragma once

#include "formats/checkpoint.hpp"

namespace pestle::foreign {

/// Gives each expert's matrices the names and the shapes that `split_fused_experts` gives them as floats.
void join_mxfp4(TensorMap& tensors);

}  // namespace pestle::foreign
