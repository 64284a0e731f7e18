#include "ir/ops/experts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "ir/operands.hpp"
#include "ir/ops.hpp"
#include "ir/ops/linear.hpp"
#include "ir/ops/route.hpp"

namespace pestle::ir {
namespace {

/// Of a stack, which may be quantized.
std::span<const Value> matrices_of(const Value& all) {
  return pieces_of(all->op == Op::quantize ? all->inputs[0] : all);
}

bool is_stack_of(const Value& all, std::int64_t count, const Shape& shape) {
  return std::ssize(matrices_of(all)) == count &&
         std::ranges::all_of(matrices_of(all), [&](const Value& part) { return part->shape == shape; });
}

Shape experts_shape(const Node& node) {
  const Shape& x = node.inputs[0]->shape;
  const std::int64_t inner = node.inputs[3]->shape.columns;
  const std::int64_t count = expert_count(node);
  require(node.inputs[1]->shape.rows == x.rows, node, "each row needs its routes");
  require(is_stack_of(node.inputs[2], 2 * count, {{Rows::Kind::fixed, inner}, x.columns}) &&
              is_stack_of(node.inputs[3], count, {{Rows::Kind::fixed, x.columns}, inner}),
          node, "every expert needs a gate, an up and a down matrix of the same sizes");
  return x;
}

std::vector<float> mix_experts(const Operands& in) {
  const Matrix& routes = in[1];
  const std::int64_t chosen = chosen_count(*in.node);
  std::vector<const Matrix*> outputs(expert_count(*in.node));
  std::vector<float> result;
  for (std::int64_t row = 0; row < routes.rows; ++row) {
    for (std::int64_t column = 0; column < in.node->shape.columns; ++column) {
      result.push_back(static_cast<float>(sum_of(chosen, [&](std::int64_t choice) {
        const auto [expert, weight] = route_at(&routes.values[row * routes.columns], chosen, choice);
        if (outputs[expert] == nullptr) outputs[expert] = &in.evaluate(expert_result(in.node, expert));
        return weight * (*outputs[expert])(row, column);
      })));
    }
  }
  return result;
}

std::string experts_label(const Node& node) {
  return fmt::format("experts[{} of {}]", chosen_count(node), expert_count(node));
}

}  // namespace

template <>
Descriptor describe<Op::experts>() {
  return {"experts", Extent::row, experts_shape, mix_experts, {.label = experts_label, .weights = {2, 4}}};
}

Value experts(const Value& x, const Value& routes, std::span<const Expert> networks, Activation activation) {
  if (routes->op != Op::route || routes->inputs[0]->shape.columns != std::ssize(networks))
    fail("experts: the routes must come from a score for every expert");
  std::vector<Value> ups;
  std::vector<Value> downs;
  for (const Expert& expert : networks) {
    ups.insert(ups.end(), {expert.gate, expert.up});
    downs.push_back(expert.down);
  }
  return make(Op::experts, {x, routes, stack(ups), stack(downs)}, activation);
}

std::int64_t expert_count(const Node& node) { return std::ssize(matrices_of(node.inputs[3])); }

Expert expert_of(const Value& node, std::int64_t index) {
  const std::span<const Value> ups = matrices_of(node->inputs[2]);
  return {ups[2 * index], ups[2 * index + 1], matrices_of(node->inputs[3])[index]};
}

Value expert_hidden(const Value& node, std::int64_t index) {
  const Expert expert = expert_of(node, index);
  const Value& x = node->inputs[0];
  return activate(node->get<Activation>(), linear(x, expert.gate)) * linear(x, expert.up);
}

Value expert_result(const Value& node, std::int64_t index) {
  return linear(expert_hidden(node, index), expert_of(node, index).down);
}

}  // namespace pestle::ir
