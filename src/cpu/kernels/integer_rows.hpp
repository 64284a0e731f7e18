// Rounds rows of floats to bytes that share a scale.
//
// A query, or a row of weights, gets two: a coarse byte, and a fine one for what that leaves over. Where a
// product takes 16 bits anyway, the fine digit stands for both, and gives the same sum in one pass.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "blas/simd/reduce.hpp"
#include "device/kernel.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

using simd::Vec;

/// What a lane of a q8 panel holds.
struct ByteTerms {
  std::int8_t bytes[simd::lane_terms];
};

/// What those are multiplied by.
using Term = std::conditional_t<simd::lane_terms == 4, std::uint8_t, std::uint16_t>;
inline constexpr bool fine_stands_alone = sizeof(Term) == 2;

inline constexpr float largest_byte = 127;
/// How many units of a fine byte make one of the coarse.
inline constexpr float fine_units = 254;
/// A longer sum of fine units might not fit 32 bits.
inline constexpr std::int64_t most_fine_terms = 512;

enum Digit : std::uint8_t { coarse, fine };

/// In fine units.
inline Vec with_fine(Vec coarse_sums, Vec fine_sums) {
  return fine_stands_alone ? fine_sums : simd::fma(coarse_sums, simd::broadcast(fine_units), fine_sums);
}

/// The largest magnitude. As integers, magnitudes keep their order and NaN is the largest.
class Peak {
 public:
  Peak() = default;
  /// `size` is a multiple of 16.
  Peak(const float* row, std::int64_t size) {
    for (std::int64_t i = 0; i < size; i += simd::lanes) add(simd::load(row + i));
  }

  void add(Vec values) { lanes_ = larger(lanes_, simd::Ints(simd::abs(values))); }
  float value() const {
    simd::Ints parts[simd::logical_lanes / simd::lanes] = {lanes_};
    return __builtin_bit_cast(float, simd::fold_lanes(parts, larger));
  }

 private:
  static constexpr auto larger = [](auto a, auto b) { return a < b ? b : a; };

  simd::Ints lanes_{};
};

struct ByteScale {
  ByteScale() = default;
  explicit ByteScale(const Peak& peak) {
    const float largest = peak.value();
    factor = largest > 0x1p-100F ? largest_byte / largest : 0;
    way_back = largest < __builtin_inff() ? largest * (1 / largest_byte) : __builtin_nanf("");
  }

  /// In each lane's lowest bits.
  simd::Bits round(const float* values, Digit digit) const {
    const Vec scaled = simd::load(values) * factor;
    if (digit == coarse) return simd::to_bits(scaled + simd::rounding_shift);
    const Vec rest = (scaled - simd::round(scaled)) * fine_units + simd::rounding_shift;
    return simd::to_bits(fine_stands_alone ? rest + simd::round(scaled) * fine_units : rest);
  }

  float factor = 0;
  float way_back = 0;  ///< Not finite unless the whole row is.
};

/// In their order, each plus `bias`. `to` may be the row itself.
template <class Integer>
void store_digits(const float* row, std::int64_t size, const ByteScale& scale, Digit digit, int bias,
                  void* to) {
  // NOLINTNEXTLINE(modernize-use-using): GCC ignores a dependent size in an alias declaration.
  typedef Integer Integers __attribute__((vector_size(simd::lanes * sizeof(Integer))));
  for (std::int64_t i = 0; i < size; i += simd::lanes) {
    const Integers digits = __builtin_convertvector(scale.round(row + i, digit) + bias, Integers);
    std::memcpy(static_cast<Integer*>(to) + i, &digits, sizeof digits);
  }
}

/// A page's values are summed in this many steps. A step's tokens are this far apart, so that whole vectors
/// of weights become digits without a shuffle.
inline constexpr int page_steps = device::page_tokens / simd::lane_terms;

/// For whole pages of tokens.
inline void store_page_digits(const float* weights, int tokens, const ByteScale& scale, Digit digit,
                              float* to) {
  for (const float* end = weights + tokens; weights < end; weights += device::page_tokens, to += page_steps) {
    for (int step = 0; step < page_steps; step += simd::lanes) {
      simd::Bits words{};
      for (int term = 0; term < simd::lane_terms; ++term) {
        words |= (scale.round(weights + term * page_steps + step, digit) & std::numeric_limits<Term>::max())
                 << (8 * sizeof(Term) * term);
      }
      simd::store(to + step, simd::from_bits(words));
    }
  }
}

/// What sums with these digits start from, to cancel the cache's `signed_bias`. `count` is in words, and the
/// digits are padded with zeros to a multiple of 16 of those.
inline std::int32_t start_for(const float* words, std::int64_t count) {
  if constexpr (simd::signed_bias == 0) return 0;
  const auto zeros = simd::Ints(simd::Bits{} + 0x01010101U * simd::signed_bias);
  simd::Ints parts[simd::logical_lanes / simd::lanes] = {};
  for (const float* end = words + count; words < end;) {
    for (simd::Ints& part : parts) {
      part = simd::add_signed_products(part, zeros, simd::load_ints(words));
      words += simd::lanes;
    }
  }
  return -simd::fold_lanes(parts, [](auto a, auto b) { return a + b; });
}

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
