#include "ir/operands.hpp"
#include "ir/ops.hpp"

namespace pestle::ir {

Value scale_heads(const Value& x, const Value& factors) {
  return make(Op::scale_heads, {x, factors}, HeadOptions{x->shape.columns / factors->shape.columns});
}

template <>
Descriptor describe<Op::scale_heads>() {
  const auto shape = [](const Node& node) {
    const Shape x = shape_of_heads(node);
    require(node.inputs[1]->shape == Shape{x.rows, x.columns / head_size_of(node)}, node,
            "each row needs a factor for every head");
    return x;
  };
  const auto meaning = [](const Operands& in, Cell at) {
    return in[0](at) * in[1](at.row, at.column / head_size_of(*in.node));
  };
  return {"scale_heads",
          Extent::row,
          shape,
          meaning,
          {.head_size = head_size_of, .per_head = {1, 2}, .as_loud_as = 0}};
}

}  // namespace pestle::ir
