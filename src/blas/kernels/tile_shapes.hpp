// Turns a tile's shape into template arguments, so that its kernel can keep every sum in a register.
#pragma once

#include <algorithm>
#include <cstdint>

#include "blas/simd/vec.hpp"
#include "blas/tile.hpp"

namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE {

inline constexpr int vecs_per_panel = blas::panel_width / lanes;

/// sums[row][v] = add(sums[row][v], value(row), weight(v)). The shorter side of the tile is held in registers
/// while the longer one passes through.
template <class Vector, int rows, int vecs>
[[gnu::always_inline]] inline void outer_product(Vector (&sums)[rows][vecs], const auto& value,
                                                 const auto& weight, const auto& add) {
  constexpr bool holds_weights = vecs <= rows;
  constexpr int held_count = holds_weights ? vecs : rows;
  Vector held[held_count];
#pragma GCC unroll 16
  for (int i = 0; i < held_count; ++i) held[i] = holds_weights ? weight(i) : value(i);
#pragma GCC unroll 16
  for (int j = 0; j < rows * vecs / held_count; ++j) {
    const Vector passing = holds_weights ? value(j) : weight(j);
#pragma GCC unroll 16
    for (int i = 0; i < held_count; ++i) {
      Vector& sum = holds_weights ? sums[j][i] : sums[i][j];
      sum = computed_here(holds_weights ? add(sum, passing, held[i]) : add(sum, held[i], passing));
    }
  }
}

template <int rows, int vecs>
[[gnu::always_inline]] inline void store_tile(const Vec (&sums)[rows][vecs], float* to, std::int64_t stride) {
#pragma GCC unroll 32
  for (int i = 0; i < rows * vecs; ++i)
    store(to + i / vecs * stride + i % vecs * lanes, sums[i / vecs][i % vecs]);
}

/// Keeps the compiler from giving an array registers that the inner loop needs.
inline void keep_in_memory(void* array) { asm volatile("" : : "r"(array) : "memory"); }

/// Keeps the address in a register. GCC would work it out again at every step, or keep it on the stack.
template <class T>
[[gnu::always_inline]] inline void advance(const T*& pointer, std::ptrdiff_t distance) {
  const T* next = pointer + distance;
  asm("" : "+r"(next));
  pointer = next;
}

/// Takes as many panels at a time as the registers hold sums for.
template <int rows, int count = std::clamp(accumulators / (rows * vecs_per_panel), 1, blas::tile_panels)>
void for_panel_runs(const blas::Tile& tile, const auto& kernel, int first = 0) {
  for (; first + count <= tile.panel_count; first += count) kernel.template operator()<rows, count>(first);
  // One row is bound by memory, and three streams at once beat two and then one.
  if constexpr (count > 1) for_panel_runs<rows, rows == 1 ? count - 1 : count / 2>(tile, kernel, first);
}

/// Calls `kernel<rows, count>(first)` for runs of `count` panels from `first` on that cover the tile.
template <int rows = blas::tile_rows>
void cover_tile(const blas::Tile& tile, const auto& kernel) {
  if (tile.rows == rows) return for_panel_runs<rows>(tile, kernel);
  if constexpr (rows > 1) cover_tile<rows - 1>(tile, kernel);
}

}  // namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE
