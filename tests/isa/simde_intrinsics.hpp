// Included before each kernel source, so that AVX-512 and AVX-VNNI kernels run on AVX2 through SIMDe.
#pragma once

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/sqrt.h>

#include <bit>

namespace pestle::test {

/// Older SIMDe lacks the 512-bit conversions, which are two of the 256-bit ones. No mask is ever partial.
template <class Whole, class Part>
Whole convert_halves(const auto& from, const auto& convert) {
  struct Pair {
    Part half[2];
  };
  Pair parts{};
  for (int i = 0; i < 2; ++i)
    parts.half[i] = convert(reinterpret_cast<const char*>(&from) + i * sizeof from / 2);
  return std::bit_cast<Whole>(parts);
}

inline simde__m512 halves_to_floats(__m256i from) {
  return convert_halves<simde__m512, __m256>(from, [](const char* half) {
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(half)));
  });
}

inline __m256i floats_to_halves(simde__m512 from) {
  return convert_halves<__m256i, __m128i>(from, [](const char* half) {
    return _mm256_cvtps_ph(_mm256_loadu_ps(reinterpret_cast<const float*>(half)), _MM_FROUND_TO_NEAREST_INT);
  });
}

inline simde__m512i bytes_to_words(__m256i from) {
  return convert_halves<simde__m512i, __m256i>(from, [](const char* half) {
    return _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(half)));
  });
}

}  // namespace pestle::test

// NOLINTBEGIN(readability-identifier-naming)
#undef _mm512_maskz_cvtps_ph
#define _mm512_maskz_cvtph_ps(mask, from) pestle::test::halves_to_floats(from)
#define _mm512_maskz_cvtps_ph(mask, from, rounding) pestle::test::floats_to_halves(from)
#define _mm512_maskz_cvtepi8_epi16(mask, from) pestle::test::bytes_to_words(from)
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
// NOLINTEND(readability-identifier-naming)
