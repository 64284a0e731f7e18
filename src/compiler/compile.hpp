// The compiler: graph -> rules -> choices -> regions -> quantization -> plan. A model is split by tensor
// after the first rules, and by layer after quantization.
#pragma once

#include "compiler/plan.hpp"
#include "compiler/rewrite.hpp"

namespace pestle::compiler {

/// An equivalent graph in which every node is a kernel, a view or a constant.
ir::Value optimize(ir::Value result, RuleCounts& counts, const PlanOptions& options = {});

/// Schedules an optimised graph and lays out its memory. No weight matrix is read.
Plan lower(const ir::Value& result, const device::Device& device, const PlanOptions& options);

Plan compile(const ir::Value& result, const device::Device& device, const PlanOptions& options);

}  // namespace pestle::compiler
