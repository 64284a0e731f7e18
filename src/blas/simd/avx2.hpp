// AVX2 with FMA, and the same with AVX-VNNI's byte products.
#pragma once

#include <immintrin.h>

#include <cstdint>

#include "base/dtype.hpp"
#include "base/isa.hpp"

#ifdef PESTLE_SIMD_AVXVNNI
#define PESTLE_SIMD_NAMESPACE avxvnni
#else
#define PESTLE_SIMD_NAMESPACE avx2
#endif

namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE {

inline constexpr Isa isa = Isa::PESTLE_SIMD_NAMESPACE;
/// Twelve of the sixteen registers; the rest hold weights and an input.
inline constexpr int accumulators = 12;

using Vec = float __attribute__((vector_size(32)));
using Ints = std::int32_t __attribute__((vector_size(32)));

/// Keeps the compiler from putting off the work, which would make it spill registers.
template <class Vector>
Vector computed_here(Vector value) {
  asm volatile("" : "+x"(value));
  return value;
}

inline Vec broadcast(float value) { return _mm256_set1_ps(value); }
inline Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
inline Vec sqrt(Vec x) { return _mm256_sqrt_ps(x); }
inline Vec load(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
inline void store(Half* to, Vec value) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

#ifdef PESTLE_SIMD_AVXVNNI

using ByteSum = std::int32_t;

inline Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  return Ints(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(unsigned_bytes), __m256i(signed_bytes)));
}
inline Ints widen_byte_sums(Ints sums) { return sums; }

inline constexpr int lane_terms = 4;
inline Ints load_terms(const void* from) {
  return Ints(_mm256_loadu_si256(static_cast<const __m256i*>(from)));
}
inline constexpr int signed_bias = 128;
inline Ints add_signed_products(Ints sums, Ints biased, Ints bytes) {
  return add_byte_products(sums, biased, bytes);
}

#else

using ByteSum = std::uint16_t;

inline Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  const __m256i pairs = _mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(signed_bytes));
  return Ints(_mm256_add_epi16(__m256i(sums), pairs));
}
inline Ints widen_byte_sums(Ints sums) {
  return Ints(_mm256_madd_epi16(__m256i(sums), _mm256_set1_epi16(1)));
}

inline constexpr int lane_terms = 2;
inline Ints load_terms(const void* from) {
  return Ints(_mm256_cvtepi8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(from))));
}
inline constexpr int signed_bias = 0;
inline Ints add_signed_products(Ints sums, Ints a, Ints b) {
  return Ints(_mm256_add_epi32(__m256i(sums), _mm256_madd_epi16(__m256i(a), __m256i(b))));
}

#endif

}  // namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE
