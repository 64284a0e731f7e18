// One token's key or value, on its way into the cache.
#pragma once

#include <cstdint>
#include <cstring>

#include "blas/simd/hadamard.hpp"
#include "cpu/head_cache.hpp"
#include "cpu/kernels/integer_rows.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

using simd::Vec;

/// Calls `action.operator()<Number>()` with the type of the numbers in the cache.
template <class Action>
void with_number_type(device::CacheType type, const Action& action) {
  if (type == device::CacheType::q8) return action.template operator()<ByteTerms>();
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

/// `row` is scratch for one padded head.
template <class Number>
void store_token(const HeadCache& cache, std::int64_t position, const float* key, const float* value,
                 float* row) {
  constexpr int width = blas::panel_width;
  const std::int64_t size = cache.layout.size();
  const std::int64_t token = position % device::page_tokens;

  copy_head(cache.layout, key, 1, row);
  auto* keys = reinterpret_cast<Number*>(cache.keys(position / device::page_tokens));
  keys += token / width * size * width + token % width;
  for (std::int64_t first = 0; first < size; first += width) {
    Number rounded[width];
    round_panel_row(row + first, rounded);
    for (int i = 0; i < width; ++i) keys[(first + i) * width] = rounded[i];
  }

  copy_head(cache.layout, value, 1, row);
  auto* values = reinterpret_cast<Number*>(cache.values(position / device::page_tokens)) + token * width;
  for (std::int64_t first = 0; first < size; first += width)
    round_panel_row(row + first, values + first * device::page_tokens);
}

template <>
inline void store_token<ByteTerms>(const HeadCache& cache, std::int64_t position, const float* key,
                                   const float* value, float* row) {
  constexpr int width = blas::panel_width;
  const std::int64_t size = cache.layout.size();
  const std::int64_t token = position % device::page_tokens;
  constexpr int terms = simd::lane_terms;
  auto* const bytes = reinterpret_cast<std::byte*>(row);
  const auto round_and_store_scale = [&](const float* head, std::byte* half) {
    copy_head(cache.layout, head, 1, row);
    rotate(row, size);
    const ByteScale scale(Peak(row, size));
    reinterpret_cast<float*>(half + cache.layout.panels_bytes())[token] = scale.way_back;
    store_digits<std::uint8_t>(row, size, scale, coarse, simd::signed_bias, bytes);
    return half;
  };

  std::byte* keys = round_and_store_scale(key, cache.keys(position / device::page_tokens));
  keys += token / width * size * width + token % width * terms;
  for (std::int64_t i = 0; i < size; i += terms) std::memcpy(keys + i * width, bytes + i, terms);

  std::byte* values = round_and_store_scale(value, cache.values(position / device::page_tokens));
  values += token % page_steps * terms * width + token / page_steps;
  for (std::int64_t first = 0; first < size; first += width) {
    for (int i = 0; i < width; ++i) values[first * device::page_tokens + terms * i] = bytes[first + i];
  }
}

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
