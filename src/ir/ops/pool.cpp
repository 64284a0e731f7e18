#include "ir/ops/pool.hpp"

#include "ir/operands.hpp"
#include "ir/ops.hpp"

namespace pestle::ir {
namespace {

Shape pooled_shape(const Node& node) {
  const Shape& x = node.inputs[0]->shape;
  require(x.rows == token_rows, node, "every token needs a row");
  return {output_rows, x.columns * std::ssize(node.get<std::vector<Pooling>>())};
}

double pool_sequence(const Operands& in, Cell at) {
  const Matrix& x = in[0];
  const auto start = static_cast<std::int64_t>(in[1](at.row, 0));
  const Range tokens = in.sequence_of(start);
  return pool_column(
      in.node->get<std::vector<Pooling>>()[at.column / x.columns], {start - tokens.begin, tokens.size()},
      [&](std::int64_t position) { return x(tokens.begin + position, at.column % x.columns); });
}

}  // namespace

Value pool(const Value& x, std::vector<Pooling> modes) {
  return make(Op::pool, {x, input(Input::output_indices)}, std::move(modes));
}

template <>
Descriptor describe<Op::pool>() {
  return {"pool", Extent::sequence, pooled_shape, pool_sequence, {.takes_integers = true}};
}

}  // namespace pestle::ir
