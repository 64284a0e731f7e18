// Products of two computed matrices. Those of each batch lie below those of the one before.
#include "ir/operands.hpp"
#include "ir/ops.hpp"

namespace pestle::ir {
namespace {

Shape matmul_shape(const Node& node) {
  const std::int64_t batches = node.get<Batches>().count;
  const Shape& a = node.inputs[0]->shape;
  const Shape& b = node.inputs[1]->shape;
  require(a.is_fixed() && a.rows.count % batches == 0 && b.rows.count == batches * a.columns, node,
          "each batch needs a row of the second for every column of the first");
  return {a.rows, b.columns};
}

double batch_product(const Operands& in, Cell at) {
  const Matrix& a = in[0];
  const Matrix& b = in[1];
  const std::int64_t first = at.row / (a.rows / in.node->get<Batches>().count) * a.columns;
  return sum_of(a.columns, [&](std::int64_t i) { return a(at.row, i) * b(first + i, at.column); });
}

}  // namespace

template <>
Descriptor describe<Op::matmul>() {
  return {"matmul", Extent::matrix, matmul_shape, batch_product};
}

}  // namespace pestle::ir
