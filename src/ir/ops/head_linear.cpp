#include "ir/ops/head_linear.hpp"

#include <algorithm>

#include "ir/operands.hpp"
#include "ir/ops.hpp"
#include "ir/ops/linear.hpp"

namespace pestle::ir {
namespace {

Shape head_linear_shape(const Node& node) {
  const Shape& x = node.inputs[0]->shape;
  const std::span<const Value> matrices = head_matrices(node);
  const Shape& each = matrices.front()->shape;
  const std::int64_t heads = std::ssize(matrices);
  require(x.columns % heads == 0 && each.is_fixed() && each.columns <= x.columns / heads &&
              std::ranges::all_of(matrices, [&](const Value& matrix) { return matrix->shape == each; }),
          node, "every head needs a matrix of one size, with no more inputs than the head has columns");
  const std::int64_t rest = node.get<HeadLinearOptions>().keeps_rest ? x.columns - heads * each.columns : 0;
  return {x.rows, heads * each.rows.count + rest};
}

Value head_by_head(const Value& node) {
  const Value& x = node->inputs[0];
  const std::int64_t size = x->shape.columns / std::ssize(head_matrices(*node));
  std::vector<Value> parts;
  std::int64_t first = 0;
  for (const Value& matrix : head_matrices(*node)) {
    const Range rest{first + matrix->shape.columns, first + size};
    parts.push_back(linear(slice(x, {first, rest.begin}), matrix));
    if (node->get<HeadLinearOptions>().keeps_rest && rest.size() > 0) parts.push_back(slice(x, rest));
    first += size;
  }
  return join(std::move(parts));
}

}  // namespace

Value head_linear(const Value& x, const std::vector<Value>& matrices, const HeadLinearOptions& options) {
  return make(Op::head_linear, {x, stack(matrices)}, options);
}

std::span<const Value> head_matrices(const Node& node) { return pieces_of(node.inputs[1]); }

template <>
Descriptor describe<Op::head_linear>() {
  const auto meaning = [](const Operands& in) { return in.evaluate(head_by_head(in.node)).values; };
  return {"head_linear",
          Extent::row,
          head_linear_shape,
          +meaning,
          {.definition = head_by_head, .weights = {1, 2}}};
}

}  // namespace pestle::ir
