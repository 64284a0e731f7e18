#pragma once

#include <cstdint>

namespace pestle::ir {

enum class Op : std::uint8_t {
  input,
  constant,
  // Rearrangements.
  transpose,
  stack,
  slice,
  gather,
  quantize,
  // Elementwise, with broadcasting.
  add,
  subtract,
  multiply,
  divide,
  sqrt,
  sin,
  cos,
  activate,
  to_float,
  // Along each row.
  row_sum,
  head_sum,
  // Whole operations, which have kernels of their own.
  linear,
  rope,
  attention,
  experts,
  pool,
  region,
};

constexpr bool is_elementwise(Op op) { return op >= Op::add && op <= Op::to_float; }

}  // namespace pestle::ir
