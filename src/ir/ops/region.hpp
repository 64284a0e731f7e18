#pragma once

#include <cstdint>
#include <vector>

#include "blas/activation.hpp"
#include "ir/op.hpp"

namespace pestle::ir {

/// One elementwise or row operation of a fused region. Operands count the region's inputs first, then its
/// steps.
struct RegionStep {
  Op op = Op::add;
  Activation activation = Activation::none;
  std::vector<int> operands;
  std::int64_t columns = 0;
  std::int64_t head_size = 0;  ///< For `head_sum`.

  bool operator==(const RegionStep&) const = default;
};

/// The last step is the result.
using Region = std::vector<RegionStep>;

}  // namespace pestle::ir
