// The vector layer in the compiler's generic vectors, for any processor.
#pragma once

#include <cstdint>

#include "base/dtype.hpp"
#include "base/isa.hpp"

#define PESTLE_SIMD_NAMESPACE portable

namespace pestle::simd::inline portable {

inline constexpr Isa isa = Isa::portable;
inline constexpr int accumulators = 4;

using Vec = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));

template <class Vector>
Vector computed_here(Vector value) {
  return value;
}

inline Vec broadcast(float value) { return Vec{value, value, value, value}; }

#ifdef __FP_FAST_FMAF

inline Vec fma(Vec a, Vec b, Vec c) {
  for (int lane = 0; lane < 4; ++lane) c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
  return c;
}

#else

using Doubles = double __attribute__((vector_size(16)));

/// `product + addend` rounded to odd: an inexact sum gets its last bit set, so rounding it again is harmless.
inline Doubles add_rounding_to_odd(Doubles product, Doubles addend) {
  using Words = std::uint64_t __attribute__((vector_size(16)));
  const Doubles sum = product + addend;
  const Doubles moved = sum - product;
  const Doubles error = (product - (sum - moved)) + (addend - moved);
  const Words inexact = reinterpret_cast<Words>(error * error > 0) >> 63;
  const Words overshot = (reinterpret_cast<Words>(error) ^ reinterpret_cast<Words>(sum)) >> 63;
  return reinterpret_cast<Doubles>((reinterpret_cast<Words>(sum) - (inexact & overshot)) | inexact);
}

/// A correctly rounded FMA where the processor has none: products of floats are exact as doubles.
inline Vec fma(Vec a, Vec b, Vec c) {
  using Wide = double __attribute__((vector_size(32)));
  const Wide product = __builtin_convertvector(a, Wide) * __builtin_convertvector(b, Wide);
  const Wide addend = __builtin_convertvector(c, Wide);
  const Doubles low = add_rounding_to_odd(Doubles{product[0], product[1]}, Doubles{addend[0], addend[1]});
  const Doubles high = add_rounding_to_odd(Doubles{product[2], product[3]}, Doubles{addend[2], addend[3]});
  return __builtin_convertvector(Wide{low[0], low[1], high[0], high[1]}, Vec);
}

#endif

inline Vec sqrt(Vec x) {
  for (int lane = 0; lane < 4; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

inline Vec load(const Half* from) {
  return Vec{to_float(from[0]), to_float(from[1]), to_float(from[2]), to_float(from[3])};
}

inline void store(Half* to, Vec value) {
  for (int lane = 0; lane < 4; ++lane) to[lane] = to_half(value[lane]);
}

using ByteSum = std::uint16_t;

inline Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  using Halves = std::uint16_t __attribute__((vector_size(16)));
  const auto high_byte = [](Halves pairs) {
    using Signed = std::int16_t __attribute__((vector_size(16)));
    return Halves(Signed(pairs) >> 8);
  };
  const auto a = Halves(unsigned_bytes);
  const auto b = Halves(signed_bytes);
  return Ints(Halves(sums) + (a & 0xff) * high_byte(b << 8) + (a >> 8) * high_byte(b));
}

inline Ints widen_byte_sums(Ints sums) { return (sums << 16 >> 16) + (sums >> 16); }

inline constexpr int lane_terms = 2;
inline Ints load_terms(const void* from) {
  std::int8_t __attribute__((vector_size(8))) bytes;
  __builtin_memcpy(&bytes, from, sizeof bytes);
  return Ints(__builtin_convertvector(bytes, std::int16_t __attribute__((vector_size(16)))));
}

inline constexpr int signed_bias = 0;
inline Ints add_signed_products(Ints sums, Ints a, Ints b) {
  using Wrapping = std::uint32_t __attribute__((vector_size(16)));
  return Ints(Wrapping(sums) + Wrapping((a << 16 >> 16) * (b << 16 >> 16)) + Wrapping((a >> 16) * (b >> 16)));
}

}  // namespace pestle::simd::inline portable
