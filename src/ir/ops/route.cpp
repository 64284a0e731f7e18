#include "ir/ops/route.hpp"

#include <algorithm>
#include <cmath>

#include "base/math.hpp"
#include "ir/operands.hpp"

namespace pestle::ir {
namespace {

Shape routes_shape(const Node& node) {
  const std::int64_t chosen = node.get<Routing>().chosen;
  const Shape& scores = node.inputs[0]->shape;
  require(chosen >= 1 && chosen <= scores.columns, node, "from one to all experts must be chosen");
  require(node.inputs.back()->shape == scores, node, "every score needs a weight");
  return {scores.rows, 2 * chosen};
}

std::vector<float> route_rows(const Operands& in) {
  const Matrix& scores = in[0];
  std::vector<float> result(scores.rows * in.node->shape.columns);
  for (std::int64_t row = 0; row < scores.rows; ++row) {
    const std::int64_t first = row * scores.columns;
    route_row(std::span(scores.values).subspan(first, scores.columns),
              in.node->inputs.size() > 1 ? &in[1].values[first] : nullptr, in.node->get<Routing>(),
              &result[in.index({row, 0})]);
  }
  return result;
}

void choose_best(std::span<const float> scores, std::span<float> best) {
  std::size_t filled = 0;
  for (std::size_t expert = 0; expert < scores.size(); ++expert) {
    std::size_t place = filled;
    for (; place > 0 && scores[expert] > scores[static_cast<std::int32_t>(best[place - 1])]; --place) {
      if (place < best.size()) best[place] = best[place - 1];
    }
    if (place < best.size()) best[place] = static_cast<float>(expert);
    filled = std::min(filled + 1, best.size());
  }
}

}  // namespace

Value route(const Value& scores, const Routing& routing) { return make(Op::route, {scores}, routing); }

Value route(const Value& scores, const Value& weights, const Routing& routing) {
  return make(Op::route, {scores, weights}, routing);
}

void route_row(std::span<const float> scores, const float* weights, const Routing& routing, float* out) {
  const std::int64_t chosen = routing.chosen;
  choose_best(scores, std::span(out, chosen));
  const auto expert_at = [&](std::int64_t choice) { return static_cast<std::int32_t>(out[choice]); };
  const auto share = [&, best = double{scores[expert_at(0)]}](std::int64_t expert) {
    return weights != nullptr ? weights[expert] : math::exp(scores[expert] - best);
  };
  double total = 1;
  if (routing.normalize) {
    total = sum_of(chosen, [&](std::int64_t choice) { return share(expert_at(choice)); });
    if (weights != nullptr) total += routing_epsilon;
  } else if (weights == nullptr) {
    total = sum_of(std::ssize(scores), share);
  }
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) total = NAN;
  for (std::int64_t choice = 0; choice < chosen; ++choice)
    out[chosen + choice] = static_cast<float>(share(expert_at(choice)) / total * routing.scale);
}

template <>
Descriptor describe<Op::route>() {
  return {"route", Extent::row, routes_shape, route_rows};
}

}  // namespace pestle::ir
