#pragma once

#include <immintrin.h>

#include "base/dtype.hpp"
#include "base/isa.hpp"

#define PESTLE_SIMD_NAMESPACE avx512

namespace pestle::simd::inline avx512 {

inline constexpr Isa isa = Isa::avx512;
/// Six rows of four panels, out of 32 registers.
inline constexpr int accumulators = 24;

using Vec = float __attribute__((vector_size(64)));

/// Keeps the compiler from putting off the work, which would make it spill registers.
inline Vec computed_here(Vec value) {
  asm volatile("" : "+v"(value));
  return value;
}

inline Vec broadcast(float value) { return _mm512_set1_ps(value); }
inline Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
// The unmasked forms compile to the same instructions, but make GCC 12 warn inside its own header.
inline Vec sqrt(Vec x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
inline Vec load(const Half* from) {
  return _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}

}  // namespace pestle::simd::inline avx512
