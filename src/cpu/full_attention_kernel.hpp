// One head of one whole sequence. kernels/ defines it for each instruction set.
#pragma once

#include <cstdint>

#include "base/integers.hpp"
#include "base/isa.hpp"
#include "cpu/position_bias.hpp"

namespace pestle::cpu {

/// The most queries that go through the keys together, each in a lane of its own.
inline constexpr int query_panel = 32;
/// Part of the numerical definition: another size would round differently. A block's keys, values and scores
/// stay in L1, and a weight that is rounded to a byte has only so many others that can drown it.
inline constexpr int key_block = 64;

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

constexpr std::int64_t padded_head(std::int64_t head_size) { return round_up(head_size, 16); }

constexpr std::int64_t whole_head_scratch_floats(std::int64_t head_size) {
  return (2 * padded_head(head_size) + 2 * key_block) * query_panel;
}

/// The results of the panel of queries that starts at token `first`.
template <Isa isa>
void attend_panel(const WholeHead& head, std::int64_t first, float* scratch);

// The same with products of bytes, for quantized models. The head must have no sink.

/// Room for a head's keys and values as codes of up to 16 bits, with their scales.
constexpr std::int64_t rounded_head_floats(std::int64_t head_size, std::int64_t tokens) {
  const std::int64_t size = padded_head(head_size);
  return 6 * size + ceil_div(tokens, key_block) * ((size + 3) * key_block + size);
}

template <Isa isa>
void round_head(const WholeHead& head, float* rounded, float* scratch);

template <Isa isa>
void attend_rounded_panel(const WholeHead& head, float* rounded, std::int64_t first, float* scratch);

}  // namespace pestle::cpu
