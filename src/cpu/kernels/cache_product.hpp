// The product of a few rows with panels of the cache: queries with keys, and weights with values.
#pragma once

#include <cstddef>
#include <cstdint>

#include "blas/simd/vec.hpp"
#include "cpu/kernels/integer_rows.hpp"
#include "cpu/kernels/prefetcher.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

using simd::Vec;

/// How a product with floats is done.
template <class Number>
struct Arithmetic {
  using Vector = Vec;
  /// A product's depth is a multiple of this.
  static constexpr int depth_step = 4;
  static constexpr int accumulators = simd::accumulators;
  /// Unrolled, a loop with more would spill some.
  static constexpr int unrolled_sums = simd::float_loop_unrolling > 1 ? accumulators : 0;

  static Vec start(const std::int32_t* /*starts*/, int /*row*/) { return Vec{}; }
  static Vec load(const Number* from) { return simd::load(from); }
  static Vec add_product(Vec sum, Vec x, Vec cached) { return simd::add_product(sum, x, cached); }
  static Vec to_floats(Vec sum) { return sum; }
};

/// With bytes, each k is several terms, whose integers x holds in a float's place. Sums are exact.
template <>
struct Arithmetic<ByteTerms> {
  using Vector = simd::Ints;
  static constexpr int depth_step = 16 / simd::lane_terms;
  /// Where a product is not fused with its sum, it takes a register.
  static constexpr int accumulators = simd::isa == Isa::avx2 ? 8 : simd::accumulators;
  static constexpr int unrolled_sums = simd::accumulators * 2 / 3 - 1;

  static Vector start(const std::int32_t* starts, int row) { return Vector{} + starts[row]; }
  static Vector load(const ByteTerms* from) { return simd::load_terms(from); }
  static Vector add_product(Vector sum, Vector x, Vector cached) {
    return simd::add_signed_products(sum, cached, x);
  }
  static Vec to_floats(Vector sum) { return simd::to_floats(sum); }
};

/// sums[row][16 * p + lane] = the sum over k, in order, of x[row][k] * panel p's [k][lane]. A panel
/// goes on in the next page after each `page_depth` of k.
struct CacheProduct {
  const float* x;
  std::int64_t x_stride;
  const std::int32_t* starts;  ///< Of each row's sums, with bytes.
  int rows;
  const std::byte* const* pages;
  std::int64_t page_depth;
  std::int64_t depth;
  std::int64_t panels;
  float* sums;
  std::int64_t sums_stride;
};

/// One k. The shorter side of the tile waits in registers while the longer one passes.
template <class Number, class Vector, int rows, int vecs>
[[gnu::always_inline]] inline void add_products(Vector (&sums)[rows][vecs], const simd::RowCursor<rows>& x,
                                                int k, const Number* numbers, std::int64_t panel_stride) {
  using Kind = Arithmetic<Number>;
  Vector inputs[rows];
  Vector cached[vecs];
#pragma GCC unroll 32
  for (int i = 0; i < rows * vecs; ++i) {
    const int row = vecs <= rows ? i / vecs : i % rows;
    const int vec = vecs <= rows ? i % vecs : i / rows;
    const int column = vec * simd::lanes;
    if (vec == 0) inputs[row] = Vector(simd::broadcast(x[row][k]));
    if (row == 0)
      cached[vec] =
          Kind::load(numbers + column / blas::panel_width * panel_stride + column % blas::panel_width);
    sums[row][vec] = simd::computed_here(Kind::add_product(sums[row][vec], inputs[row], cached[vec]));
  }
}

/// `depth_step` of k.
template <class Number, class Vector, int rows, int vecs>
[[gnu::always_inline]] inline void add_steps(Vector (&sums)[rows][vecs], const simd::RowCursor<rows>& x,
                                             const Number* numbers, std::int64_t panel_stride) {
  constexpr int steps = Arithmetic<Number>::depth_step;
  if constexpr (rows * vecs <= Arithmetic<Number>::unrolled_sums) {
#pragma GCC unroll 8
    for (int k = 0; k < steps; ++k) add_products(sums, x, k, numbers + k * blas::panel_width, panel_stride);
  } else {
#pragma GCC unroll 1
    for (int k = 0; k < steps; ++k) add_products(sums, x, k, numbers + k * blas::panel_width, panel_stride);
  }
}

/// The product's panels from `panel` on, `count` at a time and then fewer.
template <class Number, int rows, int count>
[[gnu::noinline]] void multiply_panels(const CacheProduct& product, std::int64_t panel, Prefetcher& ahead) {
  using Kind = Arithmetic<Number>;
  constexpr int depth_step = Kind::depth_step;
  constexpr int width = blas::panel_width;
  constexpr int vecs = count * width / simd::lanes;
  const std::int64_t panel_stride = product.page_depth * width;
  for (; panel + count <= product.panels; panel += count) {
    typename Kind::Vector sums[rows][vecs];
#pragma GCC unroll 32
    for (int i = 0; i < rows * vecs; ++i) sums[i / vecs][i % vecs] = Kind::start(product.starts, i / vecs);
    simd::RowCursor<rows> x(product.x, product.x_stride);
    const float* const end = product.x + product.depth;
    for (const std::byte* const* page = product.pages; x[0] < end; ++page) {
      const Number* numbers = reinterpret_cast<const Number*>(*page) + panel * panel_stride;
      const float* const page_end = end - x[0] < product.page_depth ? end : x[0] + product.page_depth;
      constexpr int stream_bytes = depth_step * count * width * sizeof(Number) / fetch_streams;
      Fetches fetches = ahead.take((page_end - x[0]) / depth_step, stream_bytes);
      do {
        fetches.turn<stream_bytes>();
        add_steps(sums, x, numbers, panel_stride);
        x.advance(depth_step);
        numbers += depth_step * width;
      } while (x[0] < page_end);
    }
    float* const out = product.sums + panel * width;
    const std::int64_t out_stride = product.sums_stride;
#pragma GCC unroll 32
    for (int i = 0; i < rows * vecs; ++i)
      simd::store(out + i / vecs * out_stride + i % vecs * simd::lanes,
                  Kind::to_floats(sums[i / vecs][i % vecs]));
  }
  if constexpr (count > 1) {
    if (panel < product.panels) multiply_panels<Number, rows, count / 2>(product, panel, ahead);
  }
}

template <class Number, int rows = query_tile>
void multiply(const CacheProduct& product, Prefetcher& ahead) {
  if constexpr (rows > 1) {
    if (product.rows < rows) return multiply<Number, rows - 1>(product, ahead);
  }
  constexpr int fitting = Arithmetic<Number>::accumulators * simd::lanes / (rows * blas::panel_width);
  multiply_panels<Number, rows, fitting >= 4 ? 4 : fitting >= 2 ? 2 : 1>(product, 0, ahead);
}

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
