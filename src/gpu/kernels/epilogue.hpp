#pragma once

#include "gpu/kernels/numbers.hpp"
#include "gpu/kernels/product_arguments.hpp"

namespace pestle::gpu {

/// Writes one output, if the matrix has it. `value` counts only if the product is gated.
PESTLE_DEVICE void finish_output(const Epilogue& epilogue, Index row, Index output, float sum, float value) {
  if (output >= epilogue.outputs) return;
  if (epilogue.bias) sum += epilogue.bias[output];
  sum = activate(epilogue.activation, sum);
  if (epilogue.gated) sum *= epilogue.bias ? value + epilogue.bias[epilogue.outputs + output] : value;
  if (epilogue.residual.first) sum += epilogue.residual[row][output];
  epilogue.out[row][output] = sum;
}

}  // namespace pestle::gpu
