// Lanes that hold less than 32 bits, and tables of bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "blas/simd/vec.hpp"

namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE {

using Bytes = std::uint8_t __attribute__((vector_size(sizeof(Vec))));

struct ByteTable {
  std::uint8_t at[16];
};

inline Ints add_bytes(Ints a, Ints b) { return Ints(Bytes(a) + Bytes(b)); }

/// Each byte of `places` is under 16.
inline Ints look_up(const ByteTable& table, Ints places) {
  Bytes repeated;
  for (std::size_t at = 0; at < sizeof repeated; at += sizeof table)
    std::memcpy(reinterpret_cast<std::byte*>(&repeated) + at, &table, sizeof table);
#if defined(PESTLE_SIMD_AVX512) && defined(__AVX512BW__)
  return Ints(_mm512_shuffle_epi8(__m512i(repeated), __m512i(places)));
#elif defined(PESTLE_SIMD_AVX2) || defined(PESTLE_SIMD_AVXVNNI)
  return Ints(_mm256_shuffle_epi8(__m256i(repeated), __m256i(places)));
#elif defined(PESTLE_SIMD_NEON)
  return Ints(vqtbl1q_u8(uint8x16_t(repeated), uint8x16_t(places)));
#else
  auto bytes = Bytes(places);
#pragma GCC unroll 1
  for (std::size_t i = 0; i < sizeof bytes; ++i) bytes[i] = repeated[bytes[i]];
  return Ints(bytes);
#endif
}

/// Each lane is the bits of a half, with nothing above them.
inline Vec from_low_halves(Ints bits) {
#if defined(PESTLE_SIMD_AVX2) || defined(PESTLE_SIMD_AVXVNNI)
  const auto wide = __m256i(bits);
  return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1)));
#else
  using Halves = std::uint16_t __attribute__((vector_size(sizeof(Vec) / 2)));
  const auto narrow = __builtin_convertvector(bits, Halves);
  Half halves[lanes];
  std::memcpy(halves, &narrow, sizeof halves);
  return load(halves);
#endif
}

/// Writes each lane's lowest byte.
inline void store_low_bytes(std::byte* to, Ints values) {
#if defined(PESTLE_SIMD_AVX2) || defined(PESTLE_SIMD_AVXVNNI)
  const auto fours = Ints(_mm256_shuffle_epi8(__m256i(values), _mm256_set1_epi32(0x0c080400)));
  const std::int32_t bytes[] = {fours[0], fours[4]};
#else
  using LowBytes = std::uint8_t __attribute__((vector_size(lanes)));
  const auto bytes = __builtin_convertvector(values, LowBytes);
#endif
  std::memcpy(to, &bytes, sizeof bytes);
}

}  // namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE
