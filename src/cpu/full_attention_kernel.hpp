// One head of one whole sequence. kernels/ defines it for each instruction set.
#pragma once

#include <cstdint>

#include "base/integers.hpp"
#include "base/isa.hpp"
#include "cpu/position_bias.hpp"

namespace pestle::cpu {

/// Each lane of this many has a query of its own.
inline constexpr int query_panel = 16;
/// Part of the numerical definition: another size would round differently. A panel's scores stay in L1.
inline constexpr int key_block = 256;

/// The head's columns in a matrix, from the sequence's first row on.
struct HeadColumns {
  float* data;
  std::int64_t stride;
};

struct WholeHead {
  HeadColumns queries;
  HeadColumns keys;
  HeadColumns values;
  HeadColumns out;
  std::int64_t size;
  std::int64_t tokens;
  float scale;
  /// How many tokens a query sees before itself, and after.
  std::int64_t behind;
  std::int64_t ahead;
  const float* sink;  ///< May be null.
  PositionBias bias;
};

constexpr std::int64_t whole_head_scratch_floats(std::int64_t head_size) {
  return (2 * round_up(head_size, query_panel) + key_block) * query_panel;
}

/// The results of the panel of queries that starts at token `first`.
template <Isa isa>
void attend_panel(const WholeHead& head, std::int64_t first, float* scratch);

}  // namespace pestle::cpu
