#pragma once

#include <immintrin.h>

#include "base/dtype.hpp"
#include "base/isa.hpp"

#define PESTLE_SIMD_NAMESPACE avx2

namespace pestle::simd::inline avx2 {

inline constexpr Isa isa = Isa::avx2;
/// Twelve of the sixteen registers; the rest hold weights and an input.
inline constexpr int accumulators = 12;

using Vec = float __attribute__((vector_size(32)));

/// Keeps the compiler from putting off the work, which would make it spill registers.
inline Vec computed_here(Vec value) {
  asm volatile("" : "+x"(value));
  return value;
}

inline Vec broadcast(float value) { return _mm256_set1_ps(value); }
inline Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
inline Vec sqrt(Vec x) { return _mm256_sqrt_ps(x); }
inline Vec load(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

}  // namespace pestle::simd::inline avx2
