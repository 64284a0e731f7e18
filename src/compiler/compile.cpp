#include "compiler/compile.hpp"

#include "compiler/choices.hpp"
#include "compiler/quantization.hpp"
#include "compiler/rules.hpp"
#include "compiler/shared_caches.hpp"

namespace pestle::compiler {
namespace {

/// Vectors steer the quantizer too. Matrices are checked only when they have to be read.
void require_finite_vectors(const ir::Value& result) {
  for (const ir::Value& node : topological_order(result)) {
    if (node->op == ir::Op::constant && node->shape.rows.count == 1)
      node->get<ir::Constant>().require_finite();
  }
}

}  // namespace

ir::Value optimize(ir::Value result, RuleCounts& counts, const PlanOptions& options) {
  if (result->op == ir::Op::results)
    result = rewrite(rewrite(result, rule_stages().front(), counts), rounding_rules(), counts);
  if (!options.fuses) return fuse_nothing(rewrite(result, rule_stages().front(), counts));
  for (const std::vector<Rule>& stage : rule_stages()) result = rewrite(result, stage, counts);
  return choose_and_fuse(result, options.largest_step(), counts);
}

Plan compile(const ir::Value& result, const device::Device& device, const PlanOptions& options) {
  if (options.weight_bits != 0) require_finite_vectors(result);
  RuleCounts counts;
  const Shard& shard = options.shard;
  PlanOptions own = options;
  ir::Value graph = result;
  if (shard.is(Split::tensor)) {
    own.page_shape = page_shape_for({&result, 1}, device, options.cache_type);
    graph = split_tensors(rewrite(graph, rule_stages().front(), counts), shard.rank, shard.ranks);
  }
  graph = optimize(graph, counts, options);
  graph = quantize_weights(graph, options.weight_bits, shard, device.traits().is_host);
  // Only the CPU has that kernel. A pipeline would have to keep all those layers on one rank.
  if (device.traits().is_host && shard.ranks == 1 && !options.whole_sequences)
    graph = skip_sharing_layers(graph);
  if (shard.is(Split::pipeline)) {
    const std::vector<ir::Value> stages = split_layers(graph, shard.ranks);
    own.page_shape = page_shape_for(stages, device, options.cache_type);
    graph = stages[shard.rank];
  }
  Plan plan = lower(graph, device, own);
  plan.rule_counts.merge(counts);
  return plan;
}

}  // namespace pestle::compiler
