#include "compiler/compile.hpp"

#include "compiler/fusion.hpp"
#include "compiler/rules.hpp"

namespace pestle::compiler {

ir::Value optimize(ir::Value result, RuleCounts& counts) {
  for (const std::vector<Rule>& stage : rule_stages()) result = rewrite(result, stage, counts);
  return fuse_regions(result);
}

Plan compile(const ir::Value& result, const device::Device& device, const PlanOptions& options) {
  RuleCounts counts;
  return lower(optimize(result, counts), device, options);
}

}  // namespace pestle::compiler
