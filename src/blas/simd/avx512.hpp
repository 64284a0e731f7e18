// AVX-512 with VNNI.
#pragma once

#include <immintrin.h>

#include <cstdint>
#include <cstring>

#include "base/dtype.hpp"
#include "base/isa.hpp"

#define PESTLE_SIMD_NAMESPACE avx512

namespace pestle::simd::inline avx512 {

inline constexpr Isa isa = Isa::avx512;
/// Six rows of four panels, out of 32 registers.
inline constexpr int accumulators = 24;

using Vec = float __attribute__((vector_size(64)));
using Ints = std::int32_t __attribute__((vector_size(64)));

/// Keeps the compiler from putting off the work, which would make it spill registers.
template <class Vector>
Vector computed_here(Vector value) {
#ifdef __AVX512F__  // An emulation has no such registers.
  asm volatile("" : "+v"(value));
#endif
  return value;
}

inline Vec broadcast(float value) { return _mm512_set1_ps(value); }
inline Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
// The unmasked forms compile to the same instructions, but make GCC 12 warn inside its own header.
inline Vec sqrt(Vec x) { return _mm512_mask_sqrt_ps(x, 0xffff, x); }
inline Vec load(const Half* from) {
  return _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
inline void store(Half* to, Vec value) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
}

using ByteSum = std::int32_t;

inline Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  return Ints(_mm512_dpbusd_epi32(__m512i(sums), __m512i(unsigned_bytes), __m512i(signed_bytes)));
}
inline Ints widen_byte_sums(Ints sums) { return sums; }

inline constexpr int lane_terms = 4;
inline Ints load_terms(const void* from) {
  Ints terms;
  std::memcpy(&terms, from, sizeof terms);
  return terms;
}
inline constexpr int signed_bias = 128;
inline Ints add_signed_products(Ints sums, Ints biased, Ints bytes) {
  return add_byte_products(sums, biased, bytes);
}

}  // namespace pestle::simd::inline avx512
