#include "ir/ops/route.hpp"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <utility>

#include "base/math.hpp"
#include "ir/operands.hpp"

namespace pestle::ir {
namespace {

Shape routes_shape(const Node& node) {
  const auto& routing = node.get<Routing>();
  const Shape& scores = node.inputs[0]->shape;
  require(routing.kept_groups >= 1 && routing.kept_groups <= routing.groups &&
              routing.groups <= max_expert_groups && scores.columns % routing.groups == 0,
          node, "the experts must form equal groups");
  require(routing.chosen >= 1 && routing.chosen <= scores.columns / routing.groups * routing.kept_groups,
          node, "from one to all experts must be chosen");
  require(node.inputs.back()->shape == Shape{routing.has_factors ? one_row : scores.rows, scores.columns},
          node, "every score needs a weight");
  return {scores.rows, 2 * routing.chosen};
}

std::vector<float> route_rows(const Operands& in) {
  const Matrix& scores = in[0];
  std::vector<float> result(scores.rows * in.node->shape.columns);
  for (std::int64_t row = 0; row < scores.rows; ++row) {
    const std::int64_t first = row * scores.columns;
    route_row(std::span(scores.values).subspan(first, scores.columns),
              in.node->inputs.size() > 1 ? &in[1].values[in[1].rows == 1 ? 0 : first] : nullptr,
              in.node->get<Routing>(), &result[in.index({row, 0})]);
  }
  return result;
}

void choose_best(std::span<const float> scores, std::span<float> best, const auto& is_open) {
  std::size_t filled = 0;
  for (std::size_t expert = 0; expert < scores.size(); ++expert) {
    if (!is_open(expert)) continue;
    std::size_t place = filled;
    for (; place > 0 && scores[expert] > scores[static_cast<std::int32_t>(best[place - 1])]; --place) {
      if (place < best.size()) best[place] = best[place - 1];
    }
    if (place < best.size()) best[place] = static_cast<float>(expert);
    filled = std::min(filled + 1, best.size());
  }
}

void choose_experts(std::span<const float> scores, const Routing& routing, std::span<float> best) {
  const auto any = [](std::size_t /*index*/) { return true; };
  if (routing.kept_groups == routing.groups) return choose_best(scores, best, any);
  const std::size_t size = scores.size() / routing.groups;
  float ratings[max_expert_groups];
  for (std::int64_t group = 0; group < routing.groups; ++group) {
    const std::span<const float> own = scores.subspan(group * size, size);
    float two[2] = {};
    choose_best(own, two, any);
    ratings[group] = own[static_cast<std::int32_t>(two[0])] + own[static_cast<std::int32_t>(two[1])];
  }
  float kept[max_expert_groups] = {};
  choose_best(std::span(ratings, routing.groups), std::span(kept, routing.kept_groups), any);
  std::bitset<max_expert_groups> is_kept;
  for (std::int64_t i = 0; i < routing.kept_groups; ++i) is_kept.set(static_cast<std::int32_t>(kept[i]));
  choose_best(scores, best, [&](std::size_t expert) { return is_kept.test(expert / size); });
}

}  // namespace

Value route(const Value& scores, const Routing& routing) { return make(Op::route, {scores}, routing); }

Value route(const Value& scores, const Value& weights, const Routing& routing) {
  return make(Op::route, {scores, weights}, routing);
}

void route_row(std::span<const float> scores, const float* weights, const Routing& routing, float* out) {
  const std::int64_t chosen = routing.chosen;
  const float* const factors = routing.has_factors ? std::exchange(weights, nullptr) : nullptr;
  choose_experts(scores, routing, std::span(out, chosen));
  const auto expert_at = [&](std::int64_t choice) { return static_cast<std::int32_t>(out[choice]); };
  const auto share = [&, best = double{scores[expert_at(0)]}](std::int64_t expert) {
    return weights != nullptr ? weights[expert] : math::exp(scores[expert] - best);
  };
  double total = 1;
  if (routing.normalize) {
    total = sum_of(chosen, [&](std::int64_t choice) { return share(expert_at(choice)); });
    if (weights != nullptr) total += routing.epsilon;
  } else if (weights == nullptr) {
    total = sum_of(std::ssize(scores), share);
  }
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) total = NAN;
  for (std::int64_t choice = 0; choice < chosen; ++choice) {
    const double factor = factors != nullptr ? factors[expert_at(choice)] : 1;
    out[chosen + choice] = static_cast<float>(share(expert_at(choice)) / total * routing.scale * factor);
  }
}

template <>
Descriptor describe<Op::route>() {
  return {"route", Extent::row, routes_shape, route_rows};
}

}  // namespace pestle::ir
