// The operations that regions are made of: elementwise ones, and sums and maxima along a row.
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include "base/math.hpp"
#include "ir/operands.hpp"
#include "ir/ops.hpp"
#include "ir/print.hpp"

namespace pestle::ir {
namespace {

Shape broadcast_shape(const Node& node) {
  const std::int64_t a = node.inputs.front()->shape.columns;
  const std::int64_t b = node.inputs.back()->shape.columns;
  const bool repeats = node.inputs.back()->shape.rows == one_row && a % b == 0;
  require(a == b || a == 1 || b == 1 || repeats, node, "the columns do not broadcast");
  return {broadcast_rows(node), std::max(a, b)};
}

Shape one_column(const Node& node) { return {node.inputs[0]->shape.rows, 1}; }

/// An operation that is a formula of one value or two.
template <class Formula>
Descriptor each(std::string_view name, int operations, Formula /*formula*/) {
  const auto meaning = [](const Operands& in, Cell at) -> double {
    if constexpr (std::invocable<Formula, double>) {
      return Formula{}(in[0](at));
    } else {
      return Formula{}(in[0](at), in[1](at));
    }
  };
  return {name, Extent::element, broadcast_shape, meaning, {.operations = operations}};
}

}  // namespace

double activated(Activation activation, double x) {
  switch (activation) {
    case Activation::none: break;
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::silu: return x / (1 + math::exp(-x));
    case Activation::gelu: return x * (1 + math::erf(x / std::numbers::sqrt2)) / 2;
    case Activation::gelu_tanh: {
      const double u = std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x);
      return x * (1 + activated(Activation::tanh, u)) / 2;
    }
    case Activation::tanh: return std::abs(x) < 1e-5 ? x : 1 - 2 / (math::exp(2 * x) + 1);
    case Activation::sigmoid: return 1 / (1 + math::exp(-x));
  }
  return x;
}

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

Descriptor describe_formula(Op op) {
  const std::array all{
      each("add", 1, std::plus()),
      each("subtract", 1, std::minus()),
      each("multiply", 1, std::multiplies()),
      each("divide", 6, std::divides()),
      each("maximum", 1, [](double a, double b) { return larger(a, b); }),
      each("minimum", 1, [](double a, double b) { return -larger(-a, -b); }),
      each("abs", 1, [](double x) { return std::abs(x); }),
      each("sqrt", 6, [](double x) { return std::sqrt(x); }),
      each("exp", 20, [](double x) { return x < -87 ? 0 : math::exp(x); }),
      each("log", 20, [](double x) { return math::log(x); }),
      each("sin", 400, [](double x) { return math::sin(x); }),
      each("cos", 400, [](double x) { return math::cos(x); }),
  };
  static_assert(all.size() == static_cast<int>(Op::activate) - static_cast<int>(Op::add),
                "in the order of Op");
  return all.at(static_cast<int>(op) - static_cast<int>(Op::add));
}

template <>
Descriptor describe<Op::activate>() {
  const auto meaning = [](const Operands& in, Cell at) {
    return activated(in.node->get<Activation>(), in[0](at));
  };
  const auto label = [](const Node& node) { return std::string(name_of(node.get<Activation>())); };
  return {"activate",
          Extent::element,
          broadcast_shape,
          meaning,
          {.label = label, .as_loud_as = 0, .operations = 20}};
}

template <>
Descriptor describe<Op::to_float>() {
  const auto shape = [](const Node& node) {
    require(node.inputs[0]->type == DType::i32, node, "the operand must hold integers");
    return node.inputs[0]->shape;
  };
  const auto meaning = [](const Operands& in) { return in[0].values; };
  return {"to_float", Extent::element, shape, meaning, {.takes_integers = true}};
}

template <>
Descriptor describe<Op::row_sum>() {
  const auto meaning = [](const Operands& in, Cell at) {
    return sum_of(in[0].columns, [&](std::int64_t i) { return in[0](at.row, i); });
  };
  return {"row_sum", Extent::row, one_column, meaning};
}

template <>
Descriptor describe<Op::row_max>() {
  const auto meaning = [](const Operands& in, Cell at) {
    const auto row = in[0].values.begin() + at.row * in[0].columns;
    return std::accumulate(row, row + in[0].columns, double{*row}, larger);
  };
  return {"row_max", Extent::row, one_column, meaning};
}

template <>
Descriptor describe<Op::head_sum>() {
  const auto meaning = [](const Operands& in, Cell at) {
    const std::int64_t size = head_size_of(*in.node);
    return sum_of(size, [&](std::int64_t i) { return in[0](at.row, at.column / size * size + i); });
  };
  return {"head_sum", Extent::row, shape_of_heads, meaning, {.head_size = head_size_of}};
}

}  // namespace pestle::ir
