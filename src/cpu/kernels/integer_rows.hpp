// Rounds rows of floats to integers that share a scale.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

#include "blas/simd/vec.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

/// What a lane of a q8 panel holds.
struct BytePair {
  std::int8_t bytes[2];
};

inline constexpr int largest_byte = 127;

/// Overwrites the start of a row with its values as integers of at most `limit`. Returns the way back, which
/// is not finite unless the whole row is. `size` is a multiple of 16.
template <class Integer>
float round_in_place(float* row, std::int64_t size, float limit) {
  // As integers, magnitudes keep their order and NaN is the largest.
  simd::Ints largest_bits{};
  for (std::int64_t i = 0; i < size; i += simd::lanes) {
    const simd::Ints bits = simd::load_ints(row + i) & 0x7fffffff;
    largest_bits = bits > largest_bits ? bits : largest_bits;
  }
  std::int32_t most = 0;
  for (int lane = 0; lane < simd::lanes; ++lane) most = largest_bits[lane] > most ? largest_bits[lane] : most;
  const float largest = __builtin_bit_cast(float, most);
  const float factor = largest > 0x1p-100F ? limit / largest : 0;
  for (std::int64_t i = 0; i < size; i += simd::lanes) {
    // NOLINTNEXTLINE(modernize-use-using): GCC ignores a dependent size in an alias declaration.
    typedef Integer Integers __attribute__((vector_size(simd::lanes * sizeof(Integer))));
    const simd::Vec shifted = simd::load(row + i) * factor + simd::rounding_shift;
    const Integers rounded = __builtin_convertvector(simd::to_bits(shifted), Integers);
    std::memcpy(reinterpret_cast<Integer*>(row) + i, &rounded, sizeof rounded);
  }
  return largest < __builtin_inff() ? largest / limit : __builtin_nanf("");
}

/// To 16 bits, or as many as leave the row's product with any bytes within 32.
inline float round_for_bytes(float* row, std::int64_t size) {
  constexpr std::int64_t most = std::numeric_limits<std::int16_t>::max();
  constexpr std::int64_t room = std::numeric_limits<std::int32_t>::max() / largest_byte;
  return round_in_place<std::int16_t>(row, size,
                                      static_cast<float>(size * most <= room ? most : room / size));
}

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
