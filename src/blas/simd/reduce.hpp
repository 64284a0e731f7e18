// Sums whose order, and so whose rounding, depends on their length alone.
#pragma once

#include <bit>
#include <cstdint>

#include "blas/simd/vec.hpp"

namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE {

/// Every instruction set adds as if it had this many lanes.
inline constexpr int logical_lanes = 16;
/// Longer sums are trees of such blocks, which keeps the error logarithmic.
inline constexpr std::int64_t sum_block = 4096;

/// Combines lane i with lane i + 8, then with i + 4, i + 2 and i + 1.
template <class Vector, class Combine>
auto fold_lanes(const Vector (&parts)[logical_lanes / lanes], const Combine& combine) {
  // NOLINTNEXTLINE(modernize-use-using): GCC ignores a vector of a dependent type in an alias declaration.
  typedef decltype(+parts[0][0]) Quad __attribute__((vector_size(16)));
  Quad quads[4];
  std::memcpy(quads, parts, sizeof quads);
  const Quad quad = combine(combine(quads[0], quads[2]), combine(quads[1], quads[3]));
  return combine(combine(quad[0], quad[2]), combine(quad[1], quad[3]));
}

inline float sum_of_block(const float* values, std::int64_t count) {
  Vec parts[logical_lanes / lanes] = {};
  std::int64_t at = 0;
  for (; at + logical_lanes <= count; at += logical_lanes) {
#pragma GCC unroll 4
    for (int i = 0; i < logical_lanes / lanes; ++i) parts[i] += load(values + at + i * lanes);
  }
#pragma GCC unroll 4
  for (int i = 0; i < logical_lanes / lanes; ++i, at += lanes) {
    if (at < count) parts[i] += load_first(values + at, count - at);
  }
  return fold_lanes(parts, [](auto a, auto b) { return a + b; });
}

inline float sum(const float* values, std::int64_t count) {
  if (count <= sum_block) return sum_of_block(values, count);
  const auto left = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(count - 1)));
  return sum(values, left) + sum(values + left, count - left);
}

/// `count` is a positive multiple of `logical_lanes`.
inline float maximum(const float* values, std::int64_t count) {
  Vec parts[logical_lanes / lanes];
  for (Vec& part : parts) part = broadcast(values[0]);
  for (std::int64_t at = 0; at < count;) {
    for (Vec& part : parts) {
      part = max(part, load(values + at));
      at += lanes;
    }
  }
  return fold_lanes(parts, [](auto a, auto b) { return a < b ? b : a; });
}

}  // namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE
