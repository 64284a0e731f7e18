#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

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

/// The values that are all that the later kernels need of the tokens: the latest, and those that it carries.
/// What depends on positions alone is computed wherever it is used.
struct Cut {
  std::vector<Value> values;
  std::int64_t weights = 0;  ///< Of the products up to it.

  Value message() const { return values.size() == 1 ? values[0] : ir::join(values); }
};

/// Those that outlive a layer, such as keys that later layers attend to as well.
std::unordered_set<Value> find_carried(const Usage& usage) {
  std::unordered_map<Value, int> layers_so_far;
  int layers = 0;
  int latest = -1;
  for (const Value& node : usage.order()) {
    // A recurrent layer has several operations with one number. So do layers that share a cache.
    if (const auto layer_of = descriptor(node->op).layer) {
      if (std::exchange(latest, layer_of(*node)) != layer_of(*node) || node->op == Op::attention) ++layers;
    }
    layers_so_far[node] = layers;
  }
  std::unordered_set<Value> carried;
  for (const auto& [node, born] : layers_so_far) {
    if (!usage.users(node).empty() && layers_so_far.at(usage.users(node).back()) > born + 1)
      carried.insert(node);
  }
  return carried;
}

/// In order, with some weights between each and the next. The last is the result.
std::vector<Cut> find_cuts(const Value& result) {
  const Usage usage(result);
  std::vector<Cut> cuts;
  const std::unordered_set<Value> carried = find_carried(usage);
  std::vector<Value> live;
  std::int64_t weights = 0;
  for (const Value& node : usage.order()) {
    const auto is_from_tokens = [&](const Value& input) {
      return std::ranges::count(live, input) > 0 || is_input(input, ir::Input::token_ids);
    };
    if (std::ranges::none_of(node->inputs, is_from_tokens)) continue;
    for (const Value& input : node->inputs) {
      if (!usage.users(input).empty() && usage.users(input).back() == node) std::erase(live, input);
    }
    const bool is_alone = std::ranges::all_of(live, [&](const Value& other) {
      return carried.contains(other) && other->shape.rows == node->shape.rows;
    });
    live.push_back(node);
    // Not their bytes: a quantized copy of a model shares its pages, and so must be cut in the same places.
    for (const Value& matrix : weights_of(*node)) weights += matrix->shape.count();
    if (is_alone && is_kernel(node) && (cuts.empty() || weights > cuts.back().weights))
      cuts.push_back({live, weights});
  }
  cuts.back().values = {result};
  return cuts;
}

/// From `first`, which the next rank sends if it is not null, up to `last`.
Value stage(const Value& whole, const Cut* first, const Cut& last, int rank) {
  std::unordered_map<Value, Value> received;
  if (first != nullptr) {
    const Value message =
        make(Op::exchange, {}, Exchange{Exchange::Kind::receive, rank + 1, first->message()});
    Range columns;
    for (const Value& value : first->values) {
      columns = {columns.end, columns.end + value->shape.columns};
      received[value] = first->values.size() == 1 ? message : slice(message, columns);
    }
  }
  const Value own = rebuild(last.message(), [&](const Value& node, std::vector<Value> inputs) {
    return received.contains(node) ? received.at(node) : with_inputs(node, std::move(inputs));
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
    stages.push_back(stage(result, &*first, *last, rank));
    last = first;
  }
  stages.push_back(stage(result, nullptr, *last, ranks - 1));
  return stages;
}

}  // namespace pestle::compiler
