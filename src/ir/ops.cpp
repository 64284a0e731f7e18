#include "ir/ops.hpp"

#include <utility>

#include "base/error.hpp"
#include "ir/print.hpp"

namespace pestle::ir {
namespace {

Value define_linear(const Linear& parts) {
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

Value define_region(const Value& node) {
  std::vector<Value> values = node->inputs;
  for (const RegionStep& step : node->get<Region>()) {
    std::vector<Value> operands;
    operands.reserve(step.operands.size());
    for (const int operand : step.operands) operands.push_back(values[operand]);
    Attributes attributes;
    if (step.op == Op::activate) attributes = step.activation;
    if (step.op == Op::head_sum) attributes = HeadOptions{step.head_size};
    values.push_back(make(step.op, std::move(operands), std::move(attributes)));
  }
  return values.back();
}

}  // namespace

Value input(Input which) { return make(Op::input, {}, which); }

Value constant(std::vector<float> values, std::int64_t rows) {
  const auto columns = static_cast<std::int64_t>(values.size()) / rows;
  auto owned = std::make_shared<const std::vector<float>>(std::move(values));
  const MatrixView view{DType::f32, reinterpret_cast<const std::byte*>(owned->data()), rows, columns,
                        columns};
  return make(Op::constant, {}, Constant{view, nullptr, std::move(owned)});
}

Value scalar(float value) { return constant({value}); }

Value transpose(const Value& matrix) { return make(Op::transpose, {matrix}); }
Value stack(std::vector<Value> parts) { return make(Op::stack, std::move(parts)); }
Value slice(const Value& x, Range columns) { return make(Op::slice, {x}, columns); }
Value gather(const Value& table, const Value& indices) { return make(Op::gather, {table, indices}); }
Value gather_part(const Value& part, const Value& indices, Range rows) {
  return make(Op::gather, {part, indices}, rows);
}
Value quantize(const Value& matrix, int bits) { return make(Op::quantize, {matrix}, Quantization{bits}); }

Value reshape(const Value& x, std::int64_t columns) {
  if (x->op == Op::reshape) return reshape(x->inputs[0], columns);
  if (x->shape.columns == columns) return x;
  return make(Op::reshape, {x}, Shape{{.count = x->shape.count() / columns}, columns});
}

Value rearrange(const Value& x, const Layout& layout) {
  if (x->op == Op::reshape) return rearrange(x->inputs[0], layout);
  if (layout.is_all_of(x->shape.count())) return reshape(x, layout.columns());
  if (x->op == Op::rearrange) {
    if (const auto direct = compose(layout, x->get<Layout>())) return rearrange(x->inputs[0], *direct);
  }
  return make(Op::rearrange, {x}, layout);
}

Value join(std::vector<Value> parts) { return make(Op::join, std::move(parts)); }

Value operator+(const Value& a, const Value& b) { return make(Op::add, {a, b}); }
Value operator-(const Value& a, const Value& b) { return make(Op::subtract, {a, b}); }
Value operator*(const Value& a, const Value& b) { return make(Op::multiply, {a, b}); }
Value operator/(const Value& a, const Value& b) { return make(Op::divide, {a, b}); }
Value sqrt(const Value& x) { return make(Op::sqrt, {x}); }
Value sin(const Value& x) { return make(Op::sin, {x}); }
Value cos(const Value& x) { return make(Op::cos, {x}); }
Value to_float(const Value& integers) { return make(Op::to_float, {integers}); }
Value row_sum(const Value& x) { return make(Op::row_sum, {x}); }
Value head_sum(const Value& x, std::int64_t head_size) {
  return make(Op::head_sum, {x}, HeadOptions{head_size});
}

Value activate(Activation activation, const Value& x) {
  return activation == Activation::none ? x : make(Op::activate, {x}, activation);
}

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

Value rope(const Value& x, const Value& cosines, const Value& sines, std::int64_t head_size) {
  return make(Op::rope, {x, cosines, sines},
              HeadOptions{head_size != 0 ? head_size : 2 * cosines->shape.columns});
}

Value attention(const Value& queries, const Value& keys, const Value& values,
                const AttentionOptions& options) {
  return make(Op::attention, {queries, keys, values}, options);
}

Value pool(const Value& x, std::vector<Pooling> modes) {
  return make(Op::pool, {x, input(Input::output_indices)}, std::move(modes));
}

std::vector<Constant> parts_of(const Value& matrix) {
  if (matrix->op == Op::quantize) return parts_of(matrix->inputs[0]);
  std::vector<Constant> parts;
  for (const Value& part : matrix->op == Op::stack ? matrix->inputs : std::vector{matrix}) {
    if (part->op != Op::constant) fail("linear: the weight must be a constant, not a {}", name_of(part->op));
    parts.push_back(part->get<Constant>());
  }
  return parts;
}

Value definition(const Value& node) {
  if (node->op == Op::region) return define_region(node);
  if (node->op == Op::linear && node->get<LinearOptions>() != LinearOptions{})
    return define_linear(Linear::of(node));
  return node;
}

}  // namespace pestle::ir
