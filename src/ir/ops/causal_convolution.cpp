#include "ir/ops/causal_convolution.hpp"

#include <fmt/core.h>

#include "ir/operands.hpp"
#include "ir/ops.hpp"

namespace pestle::ir {
namespace {

std::int64_t taps_of(const Node& node) { return node.inputs[1]->shape.rows.count; }

Shape convolved_shape(const Node& node) {
  const Shape& x = node.inputs[0]->shape;
  const Shape& weights = node.inputs[1]->shape;
  require(x.rows == token_rows, node, "every token needs a row");
  require(
      weights.is_fixed() && weights.columns == x.columns && taps_of(node) >= 2 && taps_of(node) <= max_taps,
      node, fmt::format("each column needs from 2 to {} weights", max_taps));
  require(node.inputs.size() == 2 || node.inputs[2]->shape == Shape{one_row, x.columns}, node,
          "the bias must have one value for each column");
  return x;
}

double convolve(const Operands& in, Cell at) {
  const std::int64_t taps = taps_of(*in.node);
  const auto term = [&, first = in.sequence_of(at.row).begin](std::int64_t tap) {
    const std::int64_t token = at.row - (taps - 1) + tap;
    return token < first ? 0 : in[1](tap, at.column) * in[0](token, at.column);
  };
  const double bias = in.node->inputs.size() == 2 ? 0 : in[2](at);
  return activated(in.node->get<ConvolutionOptions>().activation, bias + sum_of(taps, term));
}

/// The inputs of the tokens before.
StateShape convolution_state(const Node& node) {
  return {ceil_div(node.shape.columns, convolution_block), (taps_of(node) - 1) * convolution_block,
          convolution_block};
}

}  // namespace

Value causal_convolution(const Value& x, const Value& weights, const Value& bias,
                         const ConvolutionOptions& options) {
  if (weights->shape.rows == one_row)
    return activate(options.activation, bias ? x * weights + bias : x * weights);
  return make(Op::causal_convolution, bias ? std::vector{x, weights, bias} : std::vector{x, weights},
              options);
}

template <>
Descriptor describe<Op::causal_convolution>() {
  return {"causal_convolution",
          Extent::sequence,
          convolved_shape,
          convolve,
          {.layer = [](const Node& node) { return node.get<ConvolutionOptions>().layer; },
           .state = convolution_state}};
}

}  // namespace pestle::ir
