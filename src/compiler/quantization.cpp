#include "compiler/quantization.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/coded_matrix.hpp"
#include "ir/constant_values.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops.hpp"
#include "ir/ops/linear.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;
using Codings = std::unordered_map<Value, WeightFormat>;

constexpr int sensitive_bits = 6;
/// A table that is only looked into costs no time, whatever its width.
constexpr int table_bits = 8;

bool is_down_projection(const Value& node) {
  if (node->op != Op::linear || node->inputs[0]->op != Op::linear) return false;
  return node->inputs[0]->get<ir::LinearOptions>().activation != Activation::none;
}

/// A shared expert's gate is one row of weights, and its error scales all that the expert writes.
bool is_expert_gate(const Value& node) {
  return node->op == Op::linear && node->shape.columns == 1 &&
         node->get<ir::LinearOptions>().activation == Activation::sigmoid;
}

/// A router is small, and a slight error in its scores can choose another expert.
void spare_router(const Value& node, Codings& chosen) {
  for (const Value& input : node->inputs) {
    if (input->op == Op::linear) chosen.erase(input->inputs[1]);
    if (input->op == Op::region || input->op == Op::slice) spare_router(input, chosen);
  }
}

/// A patch's pixels are nearly equal, and its detail is in their small differences. Rounding them costs a
/// vision tower as much accuracy as rounding all its layers does.
bool is_raw_signal(const Value& x) {
  return x->op == Op::features ||
         ((x->op == Op::slice || x->op == Op::region) && is_raw_signal(x->inputs[0]));
}

Codings choose_codings(const std::vector<Value>& order, const Value& logits, int bits) {
  Codings chosen;
  std::vector<Value> down_projections;
  for (const Value& node : order) {
    if (is_token_embedding(node)) chosen.emplace(node->inputs[0], WeightFormat::rotated(table_bits));
    for (const Value& matrix : weights_of(*node)) chosen[matrix] = WeightFormat::rotated(bits);
    if (is_down_projection(node) || node->op == Op::experts) down_projections.push_back(node);
    if (node->op == Op::route) spare_router(node, chosen);
    if (is_expert_gate(node) || (node->op == Op::linear && is_raw_signal(node->inputs[0])))
      chosen.erase(node->inputs[1]);
  }
  const auto widen = [&](const Value& product) {
    chosen[weights_of(*product).back()] = WeightFormat::rotated(std::max(bits, sensitive_bits));
  };
  // Its errors go straight into the logits, capped or not.
  if (const Value head = output_head(logits)) widen(head);
  // Those in the first and last eighth of the layers meet the largest inputs.
  for (std::size_t i = 0; i < down_projections.size() / 8; ++i) {
    widen(down_projections[i]);
    widen(down_projections[down_projections.size() - 1 - i]);
  }
  return chosen;
}

/// The format of a matrix that its file has quantized; floats for any other. Where its codes cannot be used
/// as they are, as under an adapter, rounding to 8 bits adds next to nothing to their error.
WeightFormat stored_coding(const Value& matrix) {
  if (!is_stored(matrix)) return {};
  const std::vector<ir::Constant> parts = parts_of(matrix);
  if (std::ranges::none_of(parts, ir::is_quantized)) return {};
  const WeightFormat coding = usable_coding(parts.front());
  const auto is_alike = [&](const ir::Constant& part) { return usable_coding(part) == coding; };
  return coding.quantized() && std::ranges::all_of(parts, is_alike) ? coding : WeightFormat::rotated(8);
}

/// Whether another tool has quantized some of it, and no adapter changes it.
bool must_stay_exact(const Value& matrix) {
  if (!is_stored(matrix)) return false;
  const std::vector<ir::Constant> parts = parts_of(matrix);
  return std::ranges::any_of(
             parts, [](const ir::Constant& part) { return part.coded && part.coded->coding.is_foreign(); }) &&
         std::ranges::none_of(parts, [](const ir::Constant& part) { return part.update != nullptr; });
}

/// No matrix gets more bits than it is stored with.
void keep_stored_codings(const std::vector<Value>& order, bool has_plain_kernels, Codings& chosen) {
  const auto keep = [&](const Value& matrix) {
    const WeightFormat stored = stored_coding(matrix);
    if (must_stay_exact(matrix)) {
      chosen.erase(matrix);
      if (stored.is_foreign() && has_plain_kernels) chosen.emplace(matrix, stored);
    } else if (stored.quantized()) {
      WeightFormat& own = chosen.emplace(matrix, stored).first->second;
      if (stored.bits <= own.bits) own = stored;
    }
  };
  for (const Value& node : order) {
    if (is_token_embedding(node)) keep(node->inputs[0]);
    std::ranges::for_each(weights_of(*node), keep);
  }
}

}  // namespace

Value output_head(const Value& logits) {
  const Value& head = logits->op == Op::region ? logits->inputs[0] : logits;
  return head->op == Op::linear ? head : nullptr;
}

Value quantize_weights(const Value& result, int bits, const Shard& shard, bool has_plain_kernels) {
  const std::vector<Value> order = topological_order(result);
  Codings chosen;
  if (bits != 0) chosen = choose_codings(order, shard.is(Split::tensor) ? own_part(result) : result, bits);
  keep_stored_codings(order, has_plain_kernels, chosen);
  if (chosen.empty()) return result;
  std::unordered_map<Value, Value> quantized;
  for (const auto& [matrix, coding] : chosen) quantized.emplace(matrix, quantize(matrix, coding));
  return rebuild(result, [&](const Value& node, std::vector<Value> inputs) {
    for (Range at = descriptor(node->op).weights; at.size() > 0; ++at.begin) {
      if (const auto found = quantized.find(node->inputs[at.begin]); found != quantized.end())
        inputs[at.begin] = found->second;
    }
    if (is_token_embedding(node) && quantized.contains(node->inputs[0]))
      inputs[0] = quantized.at(node->inputs[0]);
    return with_inputs(node, std::move(inputs));
  });
}

}  // namespace pestle::compiler
