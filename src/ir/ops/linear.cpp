#include "ir/ops/linear.hpp"

#include <fmt/core.h>

#include "ir/operands.hpp"
#include "ir/ops.hpp"
#include "ir/print.hpp"

namespace pestle::ir {
namespace {

Shape linear_shape(const Node& node) {
  const auto& options = node.get<LinearOptions>();
  const Shape& x = node.inputs[0]->shape;
  const Shape& weight = node.inputs[1]->shape;
  require(weight.is_fixed() && weight.columns == x.columns, node, "the weight must be outputs x inputs");
  require(!options.gated || weight.rows.count % 2 == 0, node,
          "a gated weight must have an even number of rows");
  require(!options.has_bias || node.inputs[2]->shape == Shape{one_row, weight.rows.count}, node,
          "the bias must have one value for each output");
  const Shape result{x.rows, options.gated ? weight.rows.count / 2 : weight.rows.count};
  require(!options.has_residual || node.inputs.back()->shape == result, node,
          "the residual must have the result's shape");
  return result;
}

double plain_product(const Operands& in, Cell at) {
  const Matrix& x = in[0];
  const Matrix& weight = in[1];
  return sum_of(x.columns, [&](std::int64_t i) { return x(at.row, i) * weight(at.column, i); });
}

Value define_linear(const Value& node) {
  if (node->get<LinearOptions>() == LinearOptions{}) return node;
  const Linear parts = Linear::of(node);
  Value result = linear(parts.x, parts.weight);
  if (parts.bias) result = result + parts.bias;
  if (parts.gated) {
    const std::int64_t half = result->shape.columns / 2;
    result = activate(parts.activation, slice(result, {0, half})) * slice(result, {half, 2 * half});
  } else {
    result = activate(parts.activation, result);
  }
  return parts.residual ? result + parts.residual : result;
}

std::string linear_label(const Node& node) {
  const auto& options = node.get<LinearOptions>();
  std::string text = options.has_bias ? "linear+bias" : "linear";
  if (options.activation != Activation::none) text += fmt::format("+{}", name_of(options.activation));
  if (options.gated) text += "+gate";
  return options.has_residual ? text + "+residual" : text;
}

}  // namespace

Linear Linear::of(const Value& node) {
  const auto& options = node->get<LinearOptions>();
  return {.x = node->inputs[0],
          .weight = node->inputs[1],
          .bias = options.has_bias ? node->inputs[2] : nullptr,
          .activation = options.activation,
          .gated = options.gated,
          .residual = options.has_residual ? node->inputs.back() : nullptr};
}

Value Linear::node() const {
  std::vector<Value> inputs{x, weight};
  if (bias) inputs.push_back(bias);
  if (residual) inputs.push_back(residual);
  return make(Op::linear, std::move(inputs),
              LinearOptions{bias != nullptr, activation, gated, residual != nullptr});
}

Value linear(const Value& x, const Value& weight) { return Linear{.x = x, .weight = weight}.node(); }

template <>
Descriptor describe<Op::linear>() {
  return {"linear",
          Extent::row,
          linear_shape,
          plain_product,
          {.definition = define_linear, .label = linear_label, .weights = {1, 2}}};
}

}  // namespace pestle::ir
