// Rewrites that pay in some graphs and not in others. None changes a bit of the result.
#pragma once

#include <span>
#include <string_view>
#include <unordered_set>

#include "compiler/fusion.hpp"
#include "compiler/rewrite.hpp"
#include "device/kernel.hpp"

namespace pestle::compiler {

using Sites = std::unordered_set<ir::Value>;

struct Choice {
  std::string_view name;
  bool (*is_open)(const ir::Value& node, const Usage& usage, const RegionEnds& ends);
  /// The graph with the other way taken at all of `sites`.
  ir::Value (*take)(const ir::Value& result, const Sites& sites, const RegionEnds& ends);
};

std::span<const Choice> choices();

/// Takes each choice that lowers the cost, until none does or a budget of work is spent. Returns the fused
/// graph.
ir::Value choose_and_fuse(ir::Value result, const device::StepSize& size, RuleCounts& counts);

}  // namespace pestle::compiler
