// Which nodes of a fused graph are kernels, and the order in which they run.
#pragma once

#include <vector>

#include "compiler/arena.hpp"
#include "device/kernel.hpp"

namespace pestle::compiler {

bool is_kernel(const ir::Value& node);

std::int64_t bytes_of(const ir::Value& node, const device::StepSize& size);

struct Schedule {
  std::vector<ir::Value> kernels;
  /// Of each one's result, without padding. An array program's results are the caller's, and take no bytes.
  std::vector<Lifetime> lifetimes;
  bool is_reordered = false;
};

/// Of a few orders, the one that has the fewest bytes live at once; on a tie, the graph's own.
Schedule schedule(const ir::Value& result, const device::StepSize& size);

}  // namespace pestle::compiler
