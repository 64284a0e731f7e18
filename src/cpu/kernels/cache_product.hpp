// The product of a few rows with panels of the cache: queries with keys, and weights with values.
#pragma once

#include <cstddef>
#include <cstdint>

#include "blas/simd/vec.hpp"
#include "cpu/kernels/block_pages.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

using simd::Vec;

/// A product's depth is a multiple of this.
inline constexpr int depth_step = 4;

/// sums[row][16 * p + lane] = the FMA chain over k, in order, of x[row][k] * panel p's [k][lane]. A panel
/// goes on in the next page after each `page_depth` of k.
struct CacheProduct {
  const float* x;
  std::int64_t x_stride;
  int rows;
  const std::byte* const* pages;
  std::int64_t page_depth;
  std::int64_t depth;
  std::int64_t panels;
  float* sums;
  std::int64_t sums_stride;
};

/// One k. The shorter side of the tile waits in registers while the longer one passes.
template <class Number, int rows, int vecs>
[[gnu::always_inline]] inline void add_products(Vec (&sums)[rows][vecs], const float* x,
                                                std::int64_t x_stride, const Number* numbers,
                                                std::int64_t panel_stride) {
  Vec inputs[rows];
  Vec cached[vecs];
#pragma GCC unroll 32
  for (int i = 0; i < rows * vecs; ++i) {
    const int row = vecs <= rows ? i / vecs : i % rows;
    const int vec = vecs <= rows ? i % vecs : i / rows;
    const int column = vec * simd::lanes;
    if (vec == 0) inputs[row] = simd::broadcast(x[row * x_stride]);
    if (row == 0)
      cached[vec] =
          simd::load(numbers + column / blas::panel_width * panel_stride + column % blas::panel_width);
    sums[row][vec] = simd::computed_here(simd::fma(inputs[row], cached[vec], sums[row][vec]));
  }
}

/// The product's panels from `panel` on, `count` at a time and then fewer.
template <class Number, int rows, int count>
[[gnu::noinline]] void multiply_panels(const CacheProduct& product, std::int64_t panel, Prefetcher& ahead) {
  constexpr int width = blas::panel_width;
  constexpr int vecs = count * width / simd::lanes;
  const std::int64_t x_stride = product.x_stride;
  const std::int64_t panel_stride = product.page_depth * width;
  for (; panel + count <= product.panels; panel += count) {
    Vec sums[rows][vecs];
#pragma GCC unroll 32
    for (int i = 0; i < rows * vecs; ++i) sums[i / vecs][i % vecs] = Vec{};
    const float* x = product.x;
    const float* const end = x + product.depth;
    for (const std::byte* const* page = product.pages; x < end; ++page) {
      const Number* numbers = reinterpret_cast<const Number*>(*page) + panel * panel_stride;
      const float* const page_end = end - x < product.page_depth ? end : x + product.page_depth;
      do {
        ahead.advance<depth_step * count * width * sizeof(Number)>();
// Unrolled, it would spill sums.
#pragma GCC unroll 1
        for (int k = 0; k < depth_step; ++k)
          add_products(sums, x + k, x_stride, numbers + k * width, panel_stride);
        x += depth_step;
        numbers += depth_step * width;
      } while (x < page_end);
    }
    float* const out = product.sums + panel * width;
    const std::int64_t out_stride = product.sums_stride;
#pragma GCC unroll 32
    for (int i = 0; i < rows * vecs; ++i)
      simd::store(out + i / vecs * out_stride + i % vecs * simd::lanes, sums[i / vecs][i % vecs]);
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
  constexpr int fitting = simd::accumulators * simd::lanes / (rows * blas::panel_width);
  multiply_panels<Number, rows, fitting >= 4 ? 4 : fitting >= 2 ? 2 : 1>(product, 0, ahead);
}

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
