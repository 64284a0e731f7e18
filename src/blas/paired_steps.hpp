// Winograd's inner product, which takes one multiplication for two:
//
//   x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
//
// The last two terms are worked out once for a row of inputs and once for a panel. Codes of fewer than 8 bits
// leave room in a byte for the sums, so the integers are exactly those of the plain product. It pays where
// bytes can be added on pipes that cannot multiply them.
#pragma once

#include <cstdint>

#include "blas/quantized_format.hpp"

namespace pestle::blas {

/// Whether steps `2 * pair` and `2 * pair + 1` of a group are done that way. With five pairs in eight, Zen
/// 5's two multiplying pipes are as busy as its four are in all.
constexpr bool is_paired(int pair) { return (pair + 1) * 5 / 8 != pair * 5 / 8; }

/// What an input's code leaves free in its byte for a weight's.
constexpr int room_for_pairing(int bits) { return bits == 8 ? 0 : zero_code(bits); }

/// A paired panel has these cache lines for each group: its steps, what its sums start from, and its scales.
inline constexpr int paired_starts_line = group_steps;
inline constexpr int paired_scales_line = group_steps + 1;
inline constexpr std::int64_t paired_group_bytes = 64 * (group_steps + 2);

}  // namespace pestle::blas
