#pragma once

#include "gpu/kernels/numbers.hpp"
#include "gpu/kernels/product_arguments.hpp"

namespace pestle::gpu {

/// Writes one output, if the matrix has it. `value` counts only if the product is gated.
PESTLE_DEVICE void finish_output(const Epilogue& epilogue, Index row, Index output, float sum, float value,
                                 int expert = 0) {
  if (output >= epilogue.outputs) return;
  if (epilogue.bias) {
    const Global<const float> bias =
        epilogue.bias + Index{expert} * epilogue.outputs * (epilogue.gated ? 2 : 1);
    sum += bias[output];
    if (epilogue.gated) value += bias[epilogue.outputs + output];
  }
  sum = activate(epilogue.activation, sum);
  if (const float limit = epilogue.limit; limit != 0) {
    sum = sum > limit ? limit : sum;
    sum *= sigmoid(sum * epilogue.sharpness);
    value = (value > limit ? limit : value < -limit ? -limit : value) + 1;
  }
  if (epilogue.gated) sum *= value;
  if (epilogue.residual.first) sum += epilogue.residual[row][output];
  epilogue.out[row][output] = sum;
}

}  // namespace pestle::gpu
