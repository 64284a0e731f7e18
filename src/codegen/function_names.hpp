#pragma once

#include <array>
#include <string_view>

#include "ir/node.hpp"

namespace pestle::codegen {

/// What gpu/kernels/numbers.hpp calls an elementwise step. Emitted Triton uses the same names.
inline std::string_view function_name(const ir::RegionStep& step) {
  constexpr std::array operations{
      "add",         "subtract",    "multiply",  "divide", "maximum", "minimum", "magnitude",
      "square_root", "exponential", "logarithm", "sine",   "cosine",  "",        "to_float"};
  constexpr std::array activations{"", "relu", "silu", "gelu", "gelu_tanh", "hyperbolic_tangent", "sigmoid"};
  static_assert(operations.size() == static_cast<int>(ir::Op::row_sum) - static_cast<int>(ir::Op::add));
  return step.op == ir::Op::activate
             ? activations.at(static_cast<int>(step.activation))
             : operations.at(static_cast<int>(step.op) - static_cast<int>(ir::Op::add));
}

}  // namespace pestle::codegen
