#include "ir/descriptor.hpp"

#include <array>
#include <utility>

#include "base/error.hpp"
#include "ir/ops.hpp"
#include "ir/print.hpp"

namespace pestle::ir {
namespace {

template <Op Which>
Descriptor describe_any() {
  if constexpr (Which >= Op::add && Which < Op::activate) {
    return describe_formula(Which);
  } else {
    return describe<Which>();
  }
}

}  // namespace

const Descriptor& descriptor(Op op) {
  static const auto all = []<std::size_t... Number>(std::index_sequence<Number...>) {
    return std::array{describe_any<static_cast<Op>(Number)>()...};
  }(std::make_index_sequence<static_cast<std::size_t>(Op::results) + 1>());
  return all.at(static_cast<std::size_t>(op));
}

std::span<const Value> weights_of(const Node& node) {
  const Range weights = descriptor(node.op).weights;
  return std::span(node.inputs).subspan(weights.begin, weights.size());
}

void require(bool holds, const Node& node, std::string_view rule) {
  if (holds) return;
  std::string shapes;
  for (const Value& input : node.inputs) shapes += (shapes.empty() ? "" : ", ") + describe(input->shape);
  fail("{}({}): {}", name_of(node.op), shapes, rule);
}

Rows broadcast_rows(const Node& node) {
  Rows rows = one_row;
  for (const Value& input : node.inputs) {
    if (input->shape.rows == one_row) continue;
    require(rows == one_row || rows == input->shape.rows, node, "the rows do not broadcast");
    rows = input->shape.rows;
  }
  return rows;
}

const Shape& fixed_shape(const Node& node) {
  require(node.inputs[0]->shape.is_fixed(), node, "the rows must be fixed");
  return node.inputs[0]->shape;
}

Shape shape_of_heads(const Node& node) {
  const Shape& x = node.inputs[0]->shape;
  require(head_size_of(node) > 0 && x.columns % head_size_of(node) == 0, node, "a row must hold whole heads");
  return x;
}

std::int64_t head_size_of(const Node& node) { return node.get<HeadOptions>().head_size; }

}  // namespace pestle::ir
