#pragma once

#include <utility>

#include "blas/simd/vec.hpp"

namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE {

/// Turns each two lanes `distance` apart into their sum and their difference, and so on for longer distances.
template <int distance, int... lane>
[[gnu::always_inline]] inline Vec butterflies(Vec x, std::integer_sequence<int, lane...> all) {
  if constexpr (distance < lanes) {
    const Vec signs{((lane & distance) != 0 ? -1.0F : 1.0F)...};
    const Vec others = __builtin_shufflevector(x, x, (lane ^ distance)...);
    // The product is exact, so fusing it changes only the speed.
    const Vec mixed = isa == Isa::portable ? x * signs + others : fma(x, signs, others);
    return butterflies<2 * distance>(mixed, all);
  }
  return x;
}

/// The stages of a Hadamard transform that stay within a vector. If the longer ones follow in rising order,
/// the bits do not depend on the number of lanes.
[[gnu::always_inline]] inline Vec hadamard_of_lanes(Vec x) {
  return butterflies<1>(x, std::make_integer_sequence<int, lanes>{});
}

}  // namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE
