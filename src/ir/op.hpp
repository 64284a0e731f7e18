#pragma once

#include <cstdint>

namespace pestle::ir {

/// Each is described in ops/; see `Descriptor`.
enum class Op : std::uint8_t {
  input,
  features,
  argument,
  constant,
  // Rearrangements.
  transpose,
  stack,
  slice,
  gather,
  quantize,
  reshape,
  rearrange,
  join,
  shift,
  // Elementwise, with broadcasting.
  add,
  subtract,
  multiply,
  divide,
  maximum,
  minimum,
  abs,
  sqrt,
  exp,
  log,
  sin,
  cos,
  activate,
  to_float,
  // Along each row.
  row_sum,
  row_max,
  head_sum,
  // Whole operations, which have kernels of their own.
  linear,
  head_linear,
  matmul,
  reduce,
  rope,
  scale_heads,
  attention,
  attend_again,
  keep_source,
  attend_to_source,
  causal_convolution,
  recurrence,
  route,
  experts,
  pool,
  exchange,
  region,
  /// Stands for all of an array program's results, and has no values of its own. It stays last.
  results,
};

constexpr bool is_elementwise(Op op) { return op >= Op::add && op <= Op::to_float; }
constexpr bool is_along_rows(Op op) { return op >= Op::row_sum && op <= Op::head_sum; }

}  // namespace pestle::ir
