// kernels/ defines this for each instruction set.
#pragma once

#include <cstdint>

#include "base/isa.hpp"

namespace pestle::cpu {

/// sum = weight * row, or sum += weight * row by one FMA.
template <Isa isa>
void add_weighted_row(const float* row, float weight, bool is_first, std::int64_t columns, float* sum);

}  // namespace pestle::cpu
