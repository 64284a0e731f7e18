// One token's key or value, on its way into the cache.
#pragma once

#include <cstdint>
#include <type_traits>

#include "blas/simd/hadamard.hpp"
#include "blas/simd/reduce.hpp"
#include "cpu/head_cache.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

using simd::Vec;

/// Calls `action.operator()<Number>()` with the type of the numbers in the cache.
template <class Action>
void with_number_type(device::CacheType type, const Action& action) {
  if (type == device::CacheType::q8) return action.template operator()<std::int8_t>();
  if (type == device::CacheType::f16) return action.template operator()<Half>();
  return action.template operator()<float>();
}

/// Copies a head, times `factor`, and pads it with zeros.
inline void copy_head(const HeadLayout& layout, const float* from, float factor, float* to) {
  const std::int64_t count = layout.head_size;
  for (std::int64_t i = 0; i < round_up(count, blas::panel_width); i += simd::lanes)
    simd::store(to + i, i < count ? simd::load_first(from + i, count - i) * factor : Vec{});
}

/// The length of the runs that `rotate` mixes: the largest power of two that divides the size.
inline std::int64_t rotation_length(std::int64_t size) { return size & -size; }

/// The Walsh-Hadamard transform, which spreads an outlier over all channels. Dot products of rotated rows,
/// and rows that are rotated twice, are `rotation_length` times the original.
inline void rotate(float* row, std::int64_t size) {
  for (std::int64_t i = 0; i < size; i += simd::lanes)
    simd::store(row + i, simd::hadamard_of_lanes(simd::load(row + i)));
  for (std::int64_t distance = simd::lanes; distance < rotation_length(size); distance *= 2) {
    for (std::int64_t i = 0; i < size; i = (i + simd::lanes + distance) & ~distance) {
      const Vec first = simd::load(row + i);
      const Vec second = simd::load(row + i + distance);
      simd::store(row + i, first + second);
      simd::store(row + i + distance, first - second);
    }
  }
}

/// Scales a row to at most 127 and returns the way back, which is not finite unless the whole row is.
inline float scale_to_bytes(float* row, std::int64_t size) {
  // As integers, magnitudes keep their order and NaN is the largest.
  std::int32_t largest_bits = 0;
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int32_t bits = __builtin_bit_cast(std::int32_t, row[i]) & 0x7fffffff;
    largest_bits = bits > largest_bits ? bits : largest_bits;
  }
  const float largest = __builtin_bit_cast(float, largest_bits);
  const float factor = largest > 0x1p-100F ? 127 / largest : 0;
  for (std::int64_t i = 0; i < size; i += simd::lanes) simd::store(row + i, simd::load(row + i) * factor);
  return largest < __builtin_inff() ? largest / 127 : __builtin_nanf("");
}

inline void round_panel_row(const float* from, float* to) {
  for (int i = 0; i < blas::panel_width; i += simd::lanes) simd::store(to + i, simd::load(from + i));
}

/// What overflows becomes NaN, because an infinite key could pass for one that merely has no weight.
inline void round_panel_row(const float* from, Half* to) {
  for (int i = 0; i < blas::panel_width; i += simd::lanes) {
    const Vec x = simd::load(from + i);
    simd::store(to + i, simd::abs(x) < 65520.0F ? x : simd::broadcast(__builtin_nanf("")));
  }
}

inline void round_panel_row(const float* __restrict from, std::int8_t* __restrict to) {
#pragma GCC unroll 1
  for (int i = 0; i < blas::panel_width; ++i)
    to[i] = static_cast<std::int8_t>(__builtin_bit_cast(std::int32_t, from[i] + simd::rounding_shift));
}

/// `row` is scratch for one padded head.
template <class Number>
void store_token(const HeadCache& cache, std::int64_t position, const float* key, const float* value,
                 float* row) {
  constexpr int width = blas::panel_width;
  const std::int64_t size = cache.layout.size();
  const std::int64_t token = position % device::page_tokens;
  const auto prepare = [&](const float* head, std::byte* half) {
    copy_head(cache.layout, head, 1, row);
    if constexpr (std::is_same_v<Number, std::int8_t>) {
      rotate(row, size);
      reinterpret_cast<float*>(half + cache.layout.panels_bytes())[token] = scale_to_bytes(row, size);
    }
    return reinterpret_cast<Number*>(half);
  };

  Number* keys = prepare(key, cache.keys(position / device::page_tokens));
  keys += token / width * size * width + token % width;
  for (std::int64_t first = 0; first < size; first += width) {
    Number rounded[width];
    round_panel_row(row + first, rounded);
    for (int i = 0; i < width; ++i) keys[(first + i) * width] = rounded[i];
  }

  Number* values = prepare(value, cache.values(position / device::page_tokens)) + token * width;
  for (std::int64_t first = 0; first < size; first += width)
    round_panel_row(row + first, values + first * device::page_tokens);
}

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
