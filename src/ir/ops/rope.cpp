#include "ir/operands.hpp"
#include "ir/ops.hpp"

namespace pestle::ir {
namespace {

Shape rope_shape(const Node& node) {
  const Shape x = shape_of_heads(node);
  const Shape& cosines = node.inputs[1]->shape;
  require(
      cosines == node.inputs[2]->shape && cosines.rows == x.rows && 2 * cosines.columns <= head_size_of(node),
      node, "each row needs a cosine and a sine for every pair that turns");
  return x;
}

double turn(const Operands& in, Cell at) {
  const std::int64_t half = in[1].columns;
  const std::int64_t i = at.column % head_size_of(*in.node);
  if (i >= 2 * half) return in[0](at);
  const double partner = i < half ? -in[0](at.row, at.column + half) : in[0](at.row, at.column - half);
  return in[0](at) * in[1](at.row, i % half) + partner * in[2](at.row, i % half);
}

}  // namespace

Value rope(const Value& x, const Value& cosines, const Value& sines, std::int64_t head_size) {
  return make(Op::rope, {x, cosines, sines},
              HeadOptions{head_size != 0 ? head_size : 2 * cosines->shape.columns});
}

template <>
Descriptor describe<Op::rope>() {
  return {"rope", Extent::row, rope_shape, turn, {.head_size = head_size_of}};
}

}  // namespace pestle::ir
