#include "ir/ops/experts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/math.hpp"
#include "ir/operands.hpp"
#include "ir/ops.hpp"
#include "ir/ops/linear.hpp"

namespace pestle::ir {
namespace {

/// Whether it is `count` matrices of one shape, stacked and perhaps quantized.
bool is_stack_of(const Value& matrix, std::int64_t count, const Shape& shape) {
  if (matrix->op == Op::quantize) return is_stack_of(matrix->inputs[0], count, shape);
  return matrix->op == Op::stack && std::ssize(matrix->inputs) == count &&
         std::ranges::all_of(matrix->inputs, [&](const Value& part) { return part->shape == shape; });
}

Shape experts_shape(const Node& node) {
  const auto& options = node.get<ExpertOptions>();
  const Shape& x = node.inputs[0]->shape;
  const std::int64_t inner = node.inputs[3]->shape.columns;
  require(options.chosen >= 1 && options.chosen <= options.experts, node,
          "from one to all experts must be chosen");
  require(node.inputs[1]->shape == Shape{x.rows, options.experts}, node,
          "each row needs a score for every expert");
  require(is_stack_of(node.inputs[2], 2 * options.experts, {{Rows::Kind::fixed, inner}, x.columns}) &&
              is_stack_of(node.inputs[3], options.experts, {{Rows::Kind::fixed, x.columns}, inner}),
          node, "every expert needs a gate, an up and a down matrix of the same sizes");
  return x;
}

std::vector<float> mix_experts(const Operands& in) {
  const auto& options = in.node->get<ExpertOptions>();
  const Matrix& scores = in[1];
  std::vector<const Matrix*> outputs(options.experts);
  std::vector<Route> routes(options.chosen);
  std::vector<float> result;
  for (std::int64_t row = 0; row < scores.rows; ++row) {
    route(std::span(scores.values).subspan(row * scores.columns, scores.columns), options.normalize, routes);
    for (const auto& [expert, weight] : routes) {
      if (outputs[expert] == nullptr) outputs[expert] = &in.evaluate(expert_result(in.node, expert));
    }
    for (std::int64_t column = 0; column < in.node->shape.columns; ++column) {
      double sum = 0;
      for (const auto& [expert, weight] : routes) sum += weight * (*outputs[expert])(row, column);
      result.push_back(static_cast<float>(sum));
    }
  }
  return result;
}

std::string experts_label(const Node& node) {
  const auto& options = node.get<ExpertOptions>();
  return fmt::format("experts[{} of {}]", options.chosen, options.experts);
}

}  // namespace

template <>
Descriptor describe<Op::experts>() {
  return {.name = "experts",
          .reads = Extent::row,
          .shape = experts_shape,
          .meaning = mix_experts,
          .label = experts_label,
          .weights = {2, 4}};
}

Value experts(const Value& x, const Value& scores, std::span<const Expert> networks,
              const ExpertOptions& options) {
  std::vector<Value> ups;
  std::vector<Value> downs;
  for (const Expert& expert : networks) {
    ups.insert(ups.end(), {expert.gate, expert.up});
    downs.push_back(expert.down);
  }
  return make(Op::experts, {x, scores, stack(ups), stack(downs)}, options);
}

Expert expert_of(const Value& node, std::int64_t index) {
  const auto parts = [](const Value& matrix) -> const std::vector<Value>& {
    return (matrix->op == Op::quantize ? matrix->inputs[0] : matrix)->inputs;
  };
  const std::vector<Value>& ups = parts(node->inputs[2]);
  return {ups[2 * index], ups[2 * index + 1], parts(node->inputs[3])[index]};
}

Value expert_hidden(const Value& node, std::int64_t index) {
  const Expert expert = expert_of(node, index);
  const Value& x = node->inputs[0];
  return activate(node->get<ExpertOptions>().activation, linear(x, expert.gate)) * linear(x, expert.up);
}

Value expert_result(const Value& node, std::int64_t index) {
  return linear(expert_hidden(node, index), expert_of(node, index).down);
}

void route(std::span<const float> scores, bool normalize, std::span<Route> chosen) {
  std::size_t filled = 0;
  for (std::int32_t expert = 0; expert < std::ssize(scores); ++expert) {
    std::size_t place = filled;
    for (; place > 0 && scores[expert] > scores[chosen[place - 1].expert]; --place) {
      if (place < chosen.size()) chosen[place] = chosen[place - 1];
    }
    if (place < chosen.size()) chosen[place].expert = expert;
    filled = std::min(filled + 1, chosen.size());
  }
  const auto share = [best = double{scores[chosen[0].expert]}](float score) {
    return math::exp(score - best);
  };
  double total = std::ranges::any_of(scores, [](float score) { return std::isnan(score); }) ? NAN : 0;
  if (normalize) {
    for (const Route& each : chosen) total += share(scores[each.expert]);
  } else {
    for (const float score : scores) total += share(score);
  }
  for (Route& each : chosen) each.weight = static_cast<float>(share(scores[each.expert]) / total);
}

}  // namespace pestle::ir
