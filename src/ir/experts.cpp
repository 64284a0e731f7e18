#include "ir/experts.hpp"

#include <algorithm>
#include <cmath>

#include "base/math.hpp"
#include "ir/ops.hpp"

namespace pestle::ir {

Value experts(const Value& x, const Value& scores, std::span<const Expert> networks,
              const ExpertOptions& options) {
  std::vector<Value> ups;
  std::vector<Value> downs;
  for (const Expert& expert : networks) {
    ups.insert(ups.end(), {expert.gate, expert.up});
    downs.push_back(expert.down);
  }
  return make(Op::experts, {x, scores, stack(std::move(ups)), stack(std::move(downs))}, options);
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
