#include "blas/dense/kernels.hpp"
#include "blas/dense/tile_shape.hpp"
#include "blas/kernels/tile_shapes.hpp"

namespace pestle::blas::dense {
namespace {

using simd::lanes;
using simd::Vec;

template <int rows, int vecs>
[[gnu::always_inline]] inline void accumulate(Vec (&sums)[rows][vecs], const simd::RowCursor<rows>& a, int k,
                                              const float* b) {
  Vec held[vecs];
#pragma GCC unroll 4
  for (int v = 0; v < vecs; ++v) held[v] = simd::load(b + v * lanes);
#pragma GCC unroll 6
  for (int row = 0; row < rows; ++row) {
    const Vec value = simd::broadcast(a[row][k]);
#pragma GCC unroll 4
    for (int v = 0; v < vecs; ++v)
      sums[row][v] = simd::computed_here(simd::add_product(sums[row][v], value, held[v]));
  }
}

template <int rows, int vecs>
[[gnu::always_inline]] inline void prefetch_tile(const float* tile, std::int64_t stride) {
#pragma GCC unroll 6
  for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int at = 0; at < vecs * lanes; at += line_floats) __builtin_prefetch(tile + row * stride + at, 0, 2);
  }
}

/// Ends the chains of a tile that the matrix's edge cuts short.
[[gnu::noinline]] void finish_edge(const Strip& strip, std::int64_t first, const float* sums) {
  const std::int64_t columns = strip.columns - first;
  const float alpha = strip.alpha;
  const float beta = strip.beta;
  for (int row = 0; row < strip.rows; ++row, sums += tile_columns) {
    float* __restrict c = strip.c + row * strip.c_stride + first;
    if (beta == 0) {
      for (std::int64_t j = 0; j < columns; ++j) c[j] = alpha * sums[j];
    } else {
      for (std::int64_t j = 0; j < columns; ++j) c[j] = alpha * sums[j] + beta * c[j];
    }
  }
}

template <int rows, int vecs>
[[gnu::always_inline]] inline void finish_tile(const Strip& strip, std::int64_t first,
                                               Vec (&sums)[rows][vecs]) {
  if (first + vecs * lanes > strip.columns) {
    alignas(64) float edge[rows * tile_columns];
    simd::store_tile(sums, edge, tile_columns);
    return finish_edge(strip, first, edge);
  }
  float* const c = strip.c + first;
#pragma GCC unroll 24
  for (int i = 0; i < rows * vecs; ++i) sums[i / vecs][i % vecs] *= strip.alpha;
  if (strip.beta != 0) {
#pragma GCC unroll 24
    for (int i = 0; i < rows * vecs; ++i)
      sums[i / vecs][i % vecs] += strip.beta * simd::load(c + i / vecs * strip.c_stride + i % vecs * lanes);
  }
  simd::store_tile(sums, c, strip.c_stride);
}

/// The outputs from column `first` on. Returns how far the prefetching of `a` has come.
template <int rows, int vecs>
[[gnu::noinline]] const float* multiply_tile(const Strip& strip, std::int64_t first, const float* b,
                                             const float* upcoming) {
  Vec sums[rows][vecs] = {};
  if (strip.resume) {
#pragma GCC unroll 24
    for (int i = 0; i < rows * vecs; ++i)
      sums[i / vecs][i % vecs] =
          simd::load(strip.sums + first + i / vecs * strip.sums_stride + i % vecs * lanes);
  }
  if (upcoming != nullptr) {
    if (strip.c != nullptr)
      prefetch_tile<rows, vecs>(strip.c + rows * strip.c_stride + first, strip.c_stride);
    if (strip.resume)
      prefetch_tile<rows, vecs>(strip.sums + rows * strip.sums_stride + first, strip.sums_stride);
  }

  const std::int64_t a_stride = strip.a_stride;
  const std::int64_t b_stride = strip.b_stride;
  simd::RowCursor<rows> a(strip.a, a_stride);
  const float* const end = strip.a + strip.depth;
  do {
    const float* stop = end;
    if (upcoming != nullptr && upcoming < strip.upcoming + strip.depth + line_floats) {
      prefetch_tile<rows, 1>(upcoming, a_stride);
      upcoming += line_floats;
      if (stop - a[0] > strip.upcoming_period) stop = a[0] + strip.upcoming_period;
    }
    constexpr int turn = simd::float_loop_unrolling;
    if constexpr (turn > 1) {
      for (const float* const last = stop - (stop - a[0]) % turn; a[0] != last; a.advance(turn)) {
#pragma GCC unroll 4
        for (int k = 0; k < turn; ++k, b += b_stride) accumulate(sums, a, k, b);
      }
    }
    for (; a[0] != stop; a.advance(1), b += b_stride) accumulate(sums, a, 0, b);
  } while (a[0] != end);

  if (strip.c != nullptr) {
    finish_tile(strip, first, sums);
  } else {
    simd::store_tile(sums, strip.sums + first, strip.sums_stride);
  }
  return upcoming;
}

/// The columns after the last whole tile, in tiles of half the width, then of a quarter.
template <int rows, int vecs>
void multiply_rest(const Strip& strip, std::int64_t first, const float* b, const float* upcoming) {
  if (strip.columns - first > (vecs - 1) * lanes) {
    upcoming = multiply_tile<rows, vecs>(strip, first, b, upcoming);
    first += vecs * lanes;
    b += vecs * lanes;
  }
  if constexpr (vecs > 1) multiply_rest<rows, vecs / 2>(strip, first, b, upcoming);
}

template <int rows = strip_rows>
void multiply_rows(const Strip& strip) {
  if constexpr (rows > 1) {
    if (strip.rows < rows) return multiply_rows<rows - 1>(strip);
  }
  const float* upcoming = strip.upcoming;
  const float* b = strip.b;
  std::int64_t first = 0;
  for (; first + tile_columns <= strip.columns; first += tile_columns, b += strip.b_tile_step)
    upcoming = multiply_tile<rows, tile_vecs>(strip, first, b, upcoming);
  multiply_rest<rows, tile_vecs>(strip, first, b, upcoming);
}

}  // namespace

template <Isa isa>
int tile_width() {
  return tile_columns;
}

template <Isa isa>
int vector_width() {
  return lanes;
}

template <Isa isa>
void multiply_strip(const Strip& strip) {
  multiply_rows(strip);
}

template int tile_width<simd::isa>();
template int vector_width<simd::isa>();
template void multiply_strip<simd::isa>(const Strip&);

}  // namespace pestle::blas::dense
