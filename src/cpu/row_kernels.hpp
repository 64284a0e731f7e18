// Precompiled vector loops over one row. kernels/ defines them for each instruction set.
#pragma once

#include <cstdint>

#include "base/isa.hpp"
#include "ir/ops/region.hpp"
#include "ir/ops/rope.hpp"

namespace pestle::cpu {

/// A row that is narrower than the other operand's is repeated.
struct RowView {
  const float* data = nullptr;
  std::int64_t columns = 0;
};

/// One step of a fused region. An operation of one operand ignores `b`.
template <Isa isa>
void apply_to_row(const ir::RegionStep& step, RowView a, RowView b, float* out);

template <Isa isa>
void rotate_row(RowView x, RowView cosines, const float* sines, const ir::RopeOptions& options, float* out);

/// Adds up `count` floats, a multiple of 1,024, in the way that draws most from memory.
template <Isa isa>
float read_stream(const float* values, std::int64_t count);

}  // namespace pestle::cpu
