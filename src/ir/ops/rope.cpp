#include "ir/ops/rope.hpp"

#include "ir/operands.hpp"

namespace pestle::ir {
namespace {

Shape rope_shape(const Node& node) {
  const auto& options = node.get<RopeOptions>();
  const Shape& x = node.inputs[0]->shape;
  const Shape& cosines = node.inputs[1]->shape;
  require(options.head_size > 0 && x.columns % options.head_size == 0, node, "rows must hold whole heads");
  require(cosines == node.inputs[2]->shape && cosines.rows == x.rows &&
              options.first + 2 * cosines.columns <= options.head_size,
          node, "each row needs a cosine and a sine for every pair that turns");
  return x;
}

double turn(const Operands& in, Cell at) {
  const auto& [head_size, first, interleaved] = in.node->get<RopeOptions>();
  const std::int64_t pairs = in[1].columns;
  const std::int64_t i = at.column % head_size - first;
  if (i < 0 || i >= 2 * pairs) return in[0](at);
  const std::int64_t apart = interleaved ? 1 : pairs;
  const std::int64_t pair = interleaved ? i / 2 : i % pairs;
  const double partner =
      i / apart % 2 == 0 ? -in[0](at.row, at.column + apart) : in[0](at.row, at.column - apart);
  return in[0](at) * in[1](at.row, pair) + partner * in[2](at.row, pair);
}

}  // namespace

Value rope(const Value& x, const Value& cosines, const Value& sines, RopeOptions options) {
  if (options.head_size == 0) options.head_size = 2 * cosines->shape.columns;
  return make(Op::rope, {x, cosines, sines}, options);
}

template <>
Descriptor describe<Op::rope>() {
  return {"rope", Extent::row, rope_shape, turn, {.head_size = [](const Node& node) {
            return node.get<RopeOptions>().head_size;
          }}};
}

}  // namespace pestle::ir
