// kernels/ defines this for each instruction set.
#pragma once

#include <cstdint>

#include "base/isa.hpp"
#include "ir/ops/route.hpp"

namespace pestle::cpu {

/// One token's results from its experts: `count` of the rows from `first` on.
struct ExpertResults {
  const float* first;
  std::int64_t stride;
  const std::int32_t* rows;
  const ir::Route* routes;
  std::int64_t count;
};

/// Each value of the sum is one chain of FMAs, in the order of the routes.
template <Isa isa>
void add_weighted_rows(const ExpertResults& results, std::int64_t columns, float* sum);

}  // namespace pestle::cpu
