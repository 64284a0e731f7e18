
#include "arrays/view.hpp"
#include "ir/ops/linear.hpp"

namespace pestle::graph {
namespace {

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Array turned(const Array& matrices) {
  Axes order = all_axes(rank_of(matrices));
  std::iter_swap(order.end() - 2, order.end() - 1);
  return transpose(matrices, order);
}

/// A constant is read in place, and at its stored width, whichever way round it lies.
ir::Value as_weight(const Array& b) {
  const View& view = b.state();
  if (view.layout.is_all_of(view.storage->shape.count())) return ir::transpose(as_matrix(b, b.shape()[1]));
  return as_matrix(transpose(b), b.shape()[0]);
}

Array multiply_matrices(const Check& check, const Array& a, const Array& b) {
  const Shape a_batch(a.shape().begin(), a.shape().end() - 2);
  const Shape b_batch(b.shape().begin(), b.shape().end() - 2);
  const std::int64_t rows = a.shape().end()[-2];
  const std::int64_t depth = a.shape().back();
  const std::int64_t columns = b.shape().back();
  check.require(b.shape().end()[-2] == depth, "the inner sizes differ");
  const Shape batch = check.broadcast(a_batch, b_batch);
  const Shape shape = check.result(joined(batch, {rows, columns}));

  // Turned round, one matrix serves every batch with no copy.
  if (ir::product(a_batch) == 1 && ir::product(b_batch) > 1)
    return reshape(turned(multiply_matrices(check, turned(b), turned(a))), shape);

  ir::Value product;
  if (ir::product(b_batch) > 1) {
    product = make(ir::Op::matmul,
                   {as_matrix(broadcast_to(a, check.result(joined(batch, {rows, depth}))), depth),
                    as_matrix(broadcast_to(b, check.result(joined(batch, {depth, columns}))), columns)},
                   ir::Batches{ir::product(batch)});
  } else if (b.state().is_constant) {
    product = ir::linear(as_matrix(a, depth), as_weight(reshape(b, {depth, columns})));
  } else {
    product = make(ir::Op::matmul, {as_matrix(a, depth), as_matrix(b, columns)}, ir::Batches{});
  }
  return make_array(product, ir::Layout::dense(shape), a.state().is_constant && b.state().is_constant);
}

}  // namespace

Array matmul(const Array& a, const Array& b) {
  const Check check("matmul", {a.shape(), b.shape()});
  check.require(rank_of(a) > 0 && rank_of(b) > 0, "both need an axis");
  if (rank_of(b) == 1) {
    // A product's lanes run over its columns, and would be idle with one.
    check.require(a.shape().back() == b.size(), "the inner sizes differ");
    return sum(a * b, Axes{-1});
  }
  if (rank_of(a) > 1) return multiply_matrices(check, a, b);
  const Array product = multiply_matrices(check, reshape(a, {1, -1}), b);
  Shape shape = product.shape();
  shape.erase(shape.end() - 2);
  return reshape(product, shape);
}

Array linear(const Array& x, const Array& weight, const std::optional<Array>& bias) {
  Check("linear", {x.shape(), weight.shape()})
      .require(rank_of(x) > 0 && rank_of(weight) == 2 && weight.shape()[1] == x.shape().back(),
               "the weight must be outputs x inputs");
  if (bias) {
    Check("linear", {weight.shape(), bias->shape()})
        .require(bias->shape() == Shape{weight.shape()[0]}, "the bias needs one value for each output");
  }
  const Array product = matmul(x, transpose(weight));
  return bias ? product + *bias : product;
}

}  // namespace pestle::graph
