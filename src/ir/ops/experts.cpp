#include "ir/ops/experts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "ir/constant_values.hpp"
#include "ir/operands.hpp"
#include "ir/ops.hpp"
#include "ir/ops/linear.hpp"
#include "ir/ops/route.hpp"

namespace pestle::ir {
namespace {

using GateOptions = std::pair<Activation, ClampedGate>;

/// One expert's product, with its part of the biases if there are any.
Value biased_product(const Value& x, const Value& matrix, const Value& biases, std::int64_t index,
                     std::int64_t section) {
  if (!biases) return linear(x, matrix);
  const Range columns = scaled({section, section + 1}, matrix->shape.rows.count);
  return linear(x, matrix) + submatrix(biases, {index, index + 1}, columns);
}

bool is_stack_of(const Value& all, std::int64_t count, const Shape& shape) {
  return std::ssize(pieces_of(all)) == count &&
         std::ranges::all_of(pieces_of(all), [&](const Value& part) { return part->shape == shape; });
}

Shape experts_shape(const Node& node) {
  const Shape& x = node.inputs[0]->shape;
  const std::int64_t inner = node.inputs[3]->shape.columns;
  const std::int64_t count = expert_count(node);
  require(node.inputs[1]->shape.rows == x.rows, node, "each row needs its routes");
  require(is_stack_of(node.inputs[2], 2 * count, {{Rows::Kind::fixed, inner}, x.columns}) &&
              is_stack_of(node.inputs[3], count, {{Rows::Kind::fixed, x.columns}, inner}),
          node, "every expert needs a gate, an up and a down matrix of the same sizes");
  require(node.inputs.size() == 4 || (node.inputs[4]->shape == Shape{{.count = count}, 2 * inner} &&
                                      node.inputs[5]->shape == Shape{{.count = count}, x.columns}),
          node, "every output needs a bias");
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

Value experts(const Value& x, const Value& routes, std::span<const Expert> networks, const Gating& gating) {
  if (routes->op != Op::route || routes->inputs[0]->shape.columns != std::ssize(networks))
    fail("experts: the routes must come from a score for every expert");
  std::vector<Value> ups;
  std::vector<Value> downs;
  for (const Expert& expert : networks) {
    ups.insert(ups.end(), {expert.gate, expert.up});
    downs.push_back(expert.down);
  }
  std::vector inputs{x, routes, stack(ups), stack(downs)};
  if (gating.up_biases) inputs.insert(inputs.end(), {gating.up_biases, gating.down_biases});
  return make(Op::experts, std::move(inputs), GateOptions{gating.activation, gating.clamp});
}

Gating gating_of(const Node& node) {
  const auto& [activation, clamp] = node.get<GateOptions>();
  if (node.inputs.size() == 4) return {activation, clamp};
  return {activation, clamp, node.inputs[4], node.inputs[5]};
}

std::int64_t expert_count(const Node& node) { return std::ssize(pieces_of(node.inputs[3])); }

Expert expert_of(const Value& node, std::int64_t index) {
  const std::span<const Value> ups = pieces_of(node->inputs[2]);
  return {ups[2 * index], ups[2 * index + 1], pieces_of(node->inputs[3])[index]};
}

Value expert_hidden(const Value& node, std::int64_t index) {
  const Expert expert = expert_of(node, index);
  const Gating gating = gating_of(*node);
  const Value gate = biased_product(node->inputs[0], expert.gate, gating.up_biases, index, 0);
  const Value value = biased_product(node->inputs[0], expert.up, gating.up_biases, index, 1);
  const auto [limit, sharpness] = gating.clamp;
  if (limit == 0) return activate(gating.activation, gate) * value;
  const auto capped = [most = scalar(limit)](const Value& x) { return make(Op::minimum, {x, most}); };
  return capped(gate) * activate(Activation::sigmoid, capped(gate) * scalar(sharpness)) *
         (make(Op::maximum, {capped(value), scalar(-limit)}) + 1.0F);
}

Value expert_result(const Value& node, std::int64_t index) {
  return biased_product(expert_hidden(node, index), expert_of(node, index).down, gating_of(*node).down_biases,
                        index, 0);
}

}  // namespace pestle::ir
