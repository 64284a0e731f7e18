#include "compiler/compile.hpp"

#include "compiler/fusion.hpp"
#include "compiler/quantization.hpp"
#include "compiler/rules.hpp"

namespace pestle::compiler {

ir::Value optimize(ir::Value result, RuleCounts& counts) {
  for (const std::vector<Rule>& stage : rule_stages()) result = rewrite(result, stage, counts);
  return fuse_regions(result);
}

Plan compile(const ir::Value& result, const device::Device& device, const PlanOptions& options) {
  RuleCounts counts;
  if (options.weight_bits == 0) return lower(optimize(result, counts), device, options);
  // Vectors steer the quantizer too. Matrices are checked only when they have to be read.
  for (const ir::Value& node : topological_order(result)) {
    if (node->op == ir::Op::constant && node->shape.rows.count == 1)
      node->get<ir::Constant>().require_finite();
  }
  return lower(quantize_weights(optimize(result, counts), options.weight_bits), device, options);
}

}  // namespace pestle::compiler
