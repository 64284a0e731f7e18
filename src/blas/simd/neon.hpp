// AArch64's NEON with the dot product extension.
#pragma once

#include <arm_neon.h>

#include <cstdint>
#include <cstring>

#include "base/dtype.hpp"
#include "base/isa.hpp"

#define PESTLE_SIMD_NAMESPACE neon

namespace pestle::simd::inline neon {

inline constexpr Isa isa = Isa::neon;
/// Six rows of one panel, out of 32 registers.
inline constexpr int accumulators = 24;

using Vec = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));

/// Keeps the compiler from putting off the work, which would make it spill registers.
template <class Vector>
Vector computed_here(Vector value) {
  asm volatile("" : "+w"(value));
  return value;
}

inline Vec broadcast(float value) { return vdupq_n_f32(value); }
inline Vec fma(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
inline Vec sqrt(Vec x) { return vsqrtq_f32(x); }
inline Vec load(const Half* from) {
  float16x4_t halves;
  std::memcpy(&halves, from, sizeof halves);
  return vcvt_f32_f16(halves);
}
inline void store(Half* to, Vec value) {
  const float16x4_t halves = vcvt_f16_f32(value);
  std::memcpy(to, &halves, sizeof halves);
}

using ByteSum = std::int32_t;

/// SDOT takes two signed operands, so each unsigned byte counts for 128 less.
inline Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  const int8x16_t lowered = veorq_s8(vreinterpretq_s8_s32(unsigned_bytes), vdupq_n_s8(-128));
  return vdotq_s32(sums, lowered, vreinterpretq_s8_s32(signed_bytes));
}
inline Ints widen_byte_sums(Ints sums) { return sums; }

inline constexpr int lane_terms = 4;
inline Ints load_terms(const void* from) {
  return vreinterpretq_s32_s8(vld1q_s8(static_cast<const std::int8_t*>(from)));
}
inline constexpr int signed_bias = 0;
inline Ints add_signed_products(Ints sums, Ints biased, Ints bytes) {
  return vdotq_s32(sums, vreinterpretq_s8_s32(biased), vreinterpretq_s8_s32(bytes));
}

}  // namespace pestle::simd::inline neon
