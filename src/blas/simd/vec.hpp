// The vector layer for the instruction set that this source is being compiled for.
//
// Each instruction set has its own namespace, so the linker never swaps one's inline functions for another's.
// For the same reason kernel sources keep to this layer and to trivial inline functions.
//
// `add_byte_products` adds four products of bytes to each 32-bit lane of its sums. Where `ByteSum` has 16
// bits, a lane is two sums of two products each, which wrap around, and `widen_byte_sums` adds the two; a
// pair of products must then fit 16 bits. An instruction set may count every unsigned byte for a constant
// less, so callers subtract the product with a byte that stands for zero.
//
// `add_signed_products` adds `lane_terms` products of signed integers to each lane, exactly: four of bytes,
// or two of 16 bits. Its first operand is bytes from `load_terms`. Those are stored with `signed_bias` added,
// so callers subtract the product with the bias alone.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(PESTLE_SIMD_AVX512)
#include "blas/simd/avx512.hpp"
#elif defined(PESTLE_SIMD_AVX2) || defined(PESTLE_SIMD_AVXVNNI)
#include "blas/simd/avx2.hpp"
#elif defined(PESTLE_SIMD_NEON)
#include "blas/simd/neon.hpp"
#else
#include "blas/simd/portable.hpp"
#endif

namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE {

inline constexpr int lanes = sizeof(Vec) / sizeof(float);
inline constexpr int cache_line = 64;

using Bits = std::uint32_t __attribute__((vector_size(sizeof(Vec))));

inline Bits to_bits(Vec value) { return reinterpret_cast<Bits>(value); }
inline Vec from_bits(Bits bits) { return reinterpret_cast<Vec>(bits); }

// NOLINTBEGIN(modernize-use-using): clang ignores a lower alignment in an alias declaration.
typedef float UnalignedVec __attribute__((vector_size(sizeof(Vec)), aligned(1), may_alias));
typedef std::int32_t UnalignedInts __attribute__((vector_size(sizeof(Vec)), aligned(1), may_alias));
// NOLINTEND(modernize-use-using)

inline Vec load(const float* from) { return *reinterpret_cast<const UnalignedVec*>(from); }
inline void store(float* to, Vec value) { *reinterpret_cast<UnalignedVec*>(to) = value; }

inline Ints load_ints(const void* from) { return *static_cast<const UnalignedInts*>(from); }

#if defined(PESTLE_SIMD_AVX2) || defined(PESTLE_SIMD_AVXVNNI)

/// With short vectors, counting and branching take a share of the instructions that shows on a shared core.
inline constexpr int float_loop_unrolling = 4;

/// An FMA that leaves the sum in its register. In an unrolled loop GCC would move sums about, and spill some.
inline Vec add_product(Vec sum, Vec a, Vec b) {
  asm("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+x"(sum) : "x"(a), "x"(b));
  return sum;
}

#else

inline constexpr int float_loop_unrolling = 1;

inline Vec add_product(Vec sum, Vec a, Vec b) { return fma(a, b, sum); }

#endif

/// A pointer into each of some rows. Given one and a stride, GCC unrolls a loop with its offsets on the
/// stack.
template <int rows>
class RowCursor {
 public:
  RowCursor(const float* first, std::int64_t stride) {
#pragma GCC unroll 8
    for (int row = 0; row < rows; ++row) rows_[row] = first + row * stride;
  }

  const float* operator[](int row) const { return rows_[row]; }

  [[gnu::always_inline]] void advance(int count) {
#pragma GCC unroll 8
    for (int row = 0; row < rows; ++row) {
      const float* next = rows_[row] + count;
      if constexpr (float_loop_unrolling > 1) asm("" : "+r"(next));
      rows_[row] = next;
    }
  }

 private:
  const float* rows_[rows];
};

inline Vec to_floats(Ints integers) { return __builtin_convertvector(integers, Vec); }

/// Reads no more than `count` values; the other lanes are zero.
inline Vec load_first(const float* from, std::int64_t count) {
  if (count >= lanes) [[likely]] {
    return load(from);
  }
  Vec value{};
  for (int lane = 0; lane < count; ++lane) value[lane] = from[lane];
  return value;
}

inline void store_first(float* to, Vec value, std::int64_t count) {
  if (count >= lanes) [[likely]] {
    store(to, value);
    return;
  }
  for (int lane = 0; lane < count; ++lane) to[lane] = value[lane];
}

/// A NaN in `a` is kept.
inline Vec max(Vec a, Vec b) { return a < b ? b : a; }
inline Vec min(Vec a, Vec b) { return b < a ? b : a; }
inline Vec abs(Vec x) { return from_bits(to_bits(x) & 0x7fffffffU); }

/// Adding this to a value under 2^22 leaves the nearest integer in the low bits.
inline constexpr float rounding_shift = 0x1.8p23F;
inline Vec round(Vec x) { return (x + rounding_shift) - rounding_shift; }

}  // namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE
