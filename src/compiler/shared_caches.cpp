#include "compiler/shared_caches.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "ir/descriptor.hpp"
#include "ir/ops.hpp"
#include "ir/ops/attention.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;
using Owners = std::unordered_map<Value, Value>;

/// For each attention that could do without storing, the first that has its cache.
Owners find_cache_owners(const std::vector<Value>& order) {
  Owners owners;
  std::vector<Value> earlier;
  for (const Value& node : order) {
    if (node->op != Op::attention || node->get<ir::AttentionOptions>().looks_ahead) continue;
    const auto owner =
        std::ranges::find_if(earlier, [&](const Value& other) { return share_a_cache(*node, *other); });
    if (owner != earlier.end() && !sinks_of(*node) && !position_bias_of(*node) &&
        (*owner)->shape == node->shape)
      owners.emplace(node, *owner);
    earlier.push_back(node);
  }
  return owners;
}

/// The values that are kept of every token, and all that those come from.
std::unordered_set<Value> find_kept(const std::vector<Value>& order, const Owners& owners) {
  std::unordered_set<Value> kept;
  for (const Value& node : std::views::reverse(order)) {
    if (descriptor(node->op).reads == ir::Extent::sequence && !owners.contains(node)) kept.insert(node);
    if (kept.contains(node)) kept.insert(node->inputs.begin(), node->inputs.end());
  }
  return kept;
}

}  // namespace

Value skip_sharing_layers(const Value& result) {
  const std::vector<Value> order = topological_order(result);
  const Owners owners = find_cache_owners(order);
  if (owners.empty()) return result;
  const std::unordered_set<Value> kept = find_kept(order, owners);
  const Value outputs = input(ir::Input::output_indices);

  // Each value's rows for the outputs. Those that nothing then reads drop out of the graph.
  std::unordered_map<Value, Value> selected;
  for (const Value& node : order) {
    const ir::Extent reads = descriptor(node->op).reads;
    std::vector<Value> inputs = node->inputs;
    for (Value& input : inputs) input = selected.at(input);
    Value& own = selected[node];
    if (node->op == Op::gather && is_input(node->inputs[1], ir::Input::output_indices)) {
      own = inputs[0];
    } else if (node->shape.rows != ir::token_rows) {
      own = with_inputs(node, std::move(inputs));
    } else if (kept.contains(node) || inputs.empty()) {
      own = gather(node, outputs);
    } else if (owners.contains(node)) {
      own = attend_again(inputs[0], owners.at(node));
    } else {
      const bool is_row_wise = reads == ir::Extent::element || reads == ir::Extent::row;
      own = is_row_wise ? make(node->op, std::move(inputs), node->attributes) : gather(node, outputs);
    }
  }
  return selected.at(result);
}

}  // namespace pestle::compiler
