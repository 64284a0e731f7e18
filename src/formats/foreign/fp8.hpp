// FP8: a byte for each weight, and a scale for the whole matrix, for each row, or for each block.
#pragma once

#include "formats/checkpoint.hpp"

namespace pestle::foreign {

/// It counts only along the sides on which the scales' shape does not tell.
struct Fp8Block {
  std::int64_t rows = 128;
  std::int64_t columns = 128;
};

void join_fp8(const Fp8Block& block, TensorMap& tensors);

}  // namespace pestle::foreign
