#include <algorithm>

#include "arrays/view.hpp"

namespace pestle::graph {
namespace {

using ir::Op;

/// A broadcast operand as a matrix whose rows are the axes before `split`. Where it is the same in every row,
/// or in every column, it has only one.
struct Operand {
  Operand(const Array& x, const Axes& order, int split) : layout(permuted(x.state().layout, order)) {
    const auto collapse = [&](int begin, int end) {
      for (int axis = begin; axis < end; ++axis) {
        if (layout.sizes[axis] > 1 && layout.strides[axis] != 0) return;
      }
      std::fill(layout.sizes.begin() + begin, layout.sizes.begin() + end, 1);
    };
    collapse(0, split);
    collapse(split, rank_of(x));
    columns = ir::product(std::span(layout.sizes).subspan(split));
    copied = layout.is_all_of(x.state().storage->shape.count()) ? 0 : layout.count();
  }

  ir::Layout layout;
  std::int64_t columns;
  std::int64_t copied;
};

/// The result is stored in the order of its largest operand, and as the matrix that needs the fewest values
/// copied. A tie goes to that operand's own matrix, which lets the two fuse.
Array elementwise(std::string_view name, Op op, std::vector<Array> operands,
                  const ir::Attributes& attributes = {}) {
  const Shape shape = Check(name, {operands.front().shape(), operands.back().shape()})
                          .broadcast(operands.front().shape(), operands.back().shape());
  const auto rank = static_cast<int>(shape.size());
  const Array lead = std::ranges::max(
      operands, {}, [](const Array& x) { return std::tuple(x.size(), rank_of(x), !x.state().is_constant); });
  const Axes order =
      lead.size() == ir::product(shape) ? stored_order(broadcast_to(lead, shape)) : all_axes(rank);
  for (Array& x : operands) x = broadcast_to(x, shape);

  const int split = std::ranges::min(all_axes(rank + 1), {}, [&](int each) {
    std::int64_t copied = 0;
    std::int64_t columns = 1;
    for (const Array& x : operands) {
      const Operand operand(x, order, each);
      copied += operand.copied;
      columns = std::max(columns, operand.columns);
    }
    return std::tuple(copied, columns != lead.state().storage->shape.columns, columns == 1, -each);
  });
  std::vector<ir::Value> matrices;
  for (const Array& x : operands) {
    const Operand operand(x, order, split);
    matrices.push_back(as_matrix(with_layout(x, operand.layout), operand.columns));
  }
  return stored_in_order(make(op, std::move(matrices), attributes), shape, order,
                         operands.front().state().is_constant && operands.back().state().is_constant);
}

Array activate(Activation activation, const Array& x) {
  return elementwise("activate", Op::activate, {x}, activation);
}

}  // namespace

Array operator+(const Array& a, const Array& b) { return elementwise("add", Op::add, {a, b}); }
Array operator-(const Array& a, const Array& b) { return elementwise("subtract", Op::subtract, {a, b}); }
Array operator*(const Array& a, const Array& b) { return elementwise("multiply", Op::multiply, {a, b}); }
Array operator/(const Array& a, const Array& b) { return elementwise("divide", Op::divide, {a, b}); }
Array operator-(const Array& x) { return x * -1; }
Array maximum(const Array& a, const Array& b) { return elementwise("maximum", Op::maximum, {a, b}); }
Array minimum(const Array& a, const Array& b) { return elementwise("minimum", Op::minimum, {a, b}); }
Array abs(const Array& x) { return elementwise("abs", Op::abs, {x}); }
Array sqrt(const Array& x) { return elementwise("sqrt", Op::sqrt, {x}); }
Array exp(const Array& x) { return elementwise("exp", Op::exp, {x}); }
Array log(const Array& x) { return elementwise("log", Op::log, {x}); }
Array sin(const Array& x) { return elementwise("sin", Op::sin, {x}); }
Array cos(const Array& x) { return elementwise("cos", Op::cos, {x}); }
Array tanh(const Array& x) { return activate(Activation::tanh, x); }
Array sigmoid(const Array& x) { return activate(Activation::sigmoid, x); }
Array relu(const Array& x) { return activate(Activation::relu, x); }
Array silu(const Array& x) { return activate(Activation::silu, x); }

Array gelu(const Array& x, bool approximate) {
  return activate(approximate ? Activation::gelu_tanh : Activation::gelu, x);
}

}  // namespace pestle::graph
