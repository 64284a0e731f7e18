#include <algorithm>
#include <unordered_set>

#include "compiler/schedule.hpp"
#include "compiler/sharding.hpp"
#include "compiler/usage.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops.hpp"
#include "ir/ops/exchange.hpp"

namespace pestle::compiler {
namespace {

using ir::Exchange;
using ir::Op;
using ir::Value;

/// A value that is all that the later kernels need of the tokens. What depends on positions alone is computed
/// wherever it is used.
struct Cut {
  Value value;
  std::int64_t weights = 0;  ///< Of the products up to it.
};

/// In order, with some weights between each and the next. The last is the result.
std::vector<Cut> find_cuts(const Value& result) {
  const Usage usage(result);
  std::vector<Cut> cuts;
  std::unordered_set<Value> live;
  std::int64_t weights = 0;
  for (const Value& node : usage.order()) {
    const auto is_from_tokens = [&](const Value& input) {
      return live.contains(input) || is_input(input, ir::Input::token_ids);
    };
    if (std::ranges::none_of(node->inputs, is_from_tokens)) continue;
    for (const Value& input : node->inputs) {
      if (live.contains(input) && usage.users(input).back() == node) live.erase(input);
    }
    live.insert(node);
    // Not their bytes: a quantized copy of a model shares its pages, and so must be cut in the same places.
    for (const Value& matrix : weights_of(*node)) weights += matrix->shape.count();
    if (live.size() == 1 && is_kernel(node) && (cuts.empty() || weights > cuts.back().weights))
      cuts.push_back({node, weights});
  }
  cuts.back().value = result;
  return cuts;
}

/// From `first`, which the next rank sends if it is not null, up to `last`.
Value stage(const Value& whole, const Value& first, const Value& last, int rank) {
  const Value own = rebuild(last, [&](const Value& node, std::vector<Value> inputs) {
    return node == first ? make(Op::exchange, {}, Exchange{Exchange::Kind::receive, rank + 1, first})
                         : with_inputs(node, std::move(inputs));
  });
  return rank == 0 ? own : make(Op::exchange, {own}, Exchange{Exchange::Kind::send, rank - 1, whole});
}

}  // namespace

std::vector<Value> split_layers(const Value& result, int ranks) {
  const std::vector<Cut> cuts = find_cuts(result);
  std::vector<Value> stages;
  auto last = std::prev(cuts.end());
  for (int rank = 0; rank + 1 < ranks; ++rank) {
    const std::int64_t wanted = last->weights - last->weights / (ranks - rank);
    // With more ranks than cuts, some only pass the values on.
    const auto first =
        last == cuts.begin() ? last : std::ranges::min_element(cuts.begin(), last, {}, [&](const Cut& cut) {
          return std::abs(cut.weights - wanted);
        });
    stages.push_back(stage(result, first->value, last->value, rank));
    last = first;
  }
  stages.push_back(stage(result, nullptr, last->value, ranks - 1));
  return stages;
}

}  // namespace pestle::compiler
