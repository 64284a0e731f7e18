// Reading and writing a panel's codes, a vector of outputs at a time.
#pragma once

#include <cstring>
#include <utility>

#include "blas/quantized_format.hpp"
#include "blas/simd/narrow.hpp"

namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE {

inline constexpr std::uint32_t each_byte = 0x01010101U;

/// Readies two steps' codes for paired_steps.hpp, and adds their product to `own_products`. The first becomes
/// signed, and the second counts from 128, as the two operands of a product do.
[[gnu::always_inline]] inline void pair_codes(Ints (&both)[2], int zero, Ints& own_products) {
  both[0] = add_bytes(both[0], Ints(Bits{} + each_byte * static_cast<std::uint8_t>(-zero)));
  both[1] = add_bytes(both[1], Ints(Bits{} + each_byte * static_cast<std::uint8_t>(128 - zero)));
  own_products = add_byte_products(own_products, both[1], both[0]);
}

/// `input(row, which)` and `codes(v, which)` are those of the pair's first step, or of its second.
template <int rows, int vecs>
[[gnu::always_inline]] inline void add_paired_steps(Ints (&sums)[rows][vecs], const auto& input,
                                                    const auto& codes) {
  Ints first[vecs];
  Ints second[vecs];
#pragma GCC unroll 4
  for (int v = 0; v < vecs; ++v) {
    first[v] = computed_here(codes(v, 0));
    second[v] = computed_here(codes(v, 1));
  }
#pragma GCC unroll 32
  for (int i = 0; i < rows * vecs; ++i) {
    const int row = i / vecs;
    const int v = i % vecs;
    sums[row][v] = computed_here(add_byte_products(sums[row][v], add_bytes(input(row, 0), second[v]),
                                                   add_bytes(input(row, 1), first[v])));
  }
}

/// One step's codes as bytes, from a vector's place in the first of a unit's lines.
template <int bits, int step, int from = 0>
[[gnu::always_inline]] inline Bits load_codes(const std::byte* lines) {
  constexpr blas::CodeField field = blas::field_of(bits, step, from);
  const Bits line = Bits(load_ints(lines + field.line * cache_line));
  const Bits part = line >> (field.shift - from) & each_byte * (((1U << field.width) - 1) << from);
  if constexpr (from + field.width < bits) return part | load_codes<bits, step, from + field.width>(lines);
  return part;
}

/// From a vector's place in the line of scales that the group shares with its neighbour.
[[gnu::always_inline]] inline Vec load_scales(const std::byte* line, std::int64_t group) {
  return from_bits(Bits(load_ints(line)) << (group % 2 == 0 ? 16 : 0) & 0xffff0000U);
}

/// The inputs' product with the mean, for the outputs whose first scale says that they are centred.
[[gnu::always_inline]] inline Vec start_of_sum(Ints first_scales, float mean_product) {
  return from_bits(to_bits(broadcast(mean_product)) & -(Bits(first_scales) & blas::centred_bit));
}

/// All of a group's codes for a vector of outputs, by chunk and then by step.
using GroupSteps = Bits[blas::group_steps];

template <int bits>
[[gnu::always_inline]] inline void load_group(const std::byte* lines, GroupSteps& steps) {
  constexpr int unit = blas::unit_steps(bits);
  [&]<int... step>(std::integer_sequence<int, step...>) __attribute__((always_inline)) {
    ((steps[step] = load_codes<bits, step % unit>(lines + step / unit * blas::unit_bytes(bits))), ...);
  }(std::make_integer_sequence<int, blas::group_steps>{});
}

template <int bits>
[[gnu::always_inline]] inline void store_group(const GroupSteps& steps, std::byte* lines) {
  constexpr int unit = blas::unit_steps(bits);
  Bits words[2 * bits] = {};
#pragma GCC unroll 16
  for (int step = 0; step < blas::group_steps; ++step) {
#pragma GCC unroll 3
    for (int from = 0; from < bits; from += blas::field_of(bits, step % unit, from).width) {
      const blas::CodeField field = blas::field_of(bits, step % unit, from);
      words[step / unit * blas::unit_bytes(bits) / cache_line + field.line] |=
          (steps[step] >> from & each_byte * ((1U << field.width) - 1)) << field.shift;
    }
  }
#pragma GCC unroll 16
  for (int line = 0; line < 2 * bits; ++line)
    std::memcpy(lines + line * cache_line, &words[line], sizeof(Bits));
}

}  // namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE
