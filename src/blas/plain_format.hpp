// Panels of weights that another tool has quantized, which base/block_type.hpp defines, and their inputs.
//
// Nothing can be moved between such weights and their inputs, so the inputs are rounded as they are, with a
// scale for each of the weights' groups. A group's product is an exact integer. An output's sum takes one
// FMA for that product and its two scales, and then one for the minimum, group by group.
#pragma once

#include <array>
#include <cstdint>

#include "base/block_type.hpp"
#include "blas/quantized_format.hpp"

namespace pestle::blas {

// A panel is a series of spans. Each has some lines of fields, and then its codes for 64 inputs at a time,
// laid out as `field_of` says, with step s holding the inputs from 4s on. A lane's words in those first lines
// are one string of bits: any factors, the scales, and any minima.

constexpr int span_groups(const WeightFormat& format) { return span_size / format.group; }

/// Where a lane has a group's scale, for `kind` 0, or its minimum, for 1.
constexpr int field_bit(const WeightFormat& format, int kind, int group) {
  const int factors = format.scale != WeightFormat::Scale::integer ? 0 : format.has_minimum ? 2 : 1;
  return 16 * factors + (kind * span_groups(format) + group) / format.repeats * format.scale_bits;
}

constexpr std::int64_t fields_bytes(const WeightFormat& format) {
  return 64 * ceil_div(field_bit(format, format.has_minimum ? 2 : 1, 0), 32);
}

constexpr std::int64_t span_bytes(const WeightFormat& format) {
  return fields_bytes(format) + span_size / group_size * group_bytes(format.bits);
}

/// What an integer scale or minimum counts from.
constexpr int field_zero(const WeightFormat& format) {
  return format.has_minimum ? 0 : zero_code(format.scale_bits);
}

/// The values of IQ4's codes, and twice those of FP4's.
constexpr std::array<int, 16> code_table(WeightFormat::Code code) {
  if (code == WeightFormat::Code::e2m1) return {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
}

/// The width that a code's value needs. Kernels count it from `zero_code` of that, whatever the minimum.
constexpr int value_bits(const WeightFormat& format) {
  if (format.code == WeightFormat::Code::integer) return format.bits;
  return format.code == WeightFormat::Code::e2m1 ? 5 : 8;
}

/// How many of a group's pairs of steps are done as paired_steps.hpp says, which evens out Zen 5's pipes.
constexpr int plain_pairs(int steps) { return steps == 8 ? 3 : 1; }

/// One group of one row of inputs.
template <int steps>
struct PlainInputs {
  std::int32_t codes[steps];  ///< Four signed bytes each.
  /// What a sum starts from, to cancel `zero_code`; in the instruction set's form.
  std::int32_t start;
  std::int32_t paired_start;
  float scale;
  float sum;  ///< Of the rounded inputs.
};

/// A row's `PlainInputs` lie end to end, in the room of so many `InputGroup`s for each 64 inputs.
inline constexpr int plain_input_room = 2;
static_assert(4 * sizeof(PlainInputs<4>) <= plain_input_room * sizeof(InputGroup));

}  // namespace pestle::blas
