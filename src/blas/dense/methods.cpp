#include "blas/dense/methods.hpp"

namespace pestle::blas::dense {

void pack_a(const Kernels& kernels, const Matrix<const float>& a, float* to, std::int64_t to_stride) {
  if (!a.row_major()) return kernels.transpose({a.data, a.columns, a.rows, a.stride}, to, to_stride);
  for (std::int64_t row = 0; row < a.rows; ++row)
    std::copy_n(a.address(row, 0), a.columns, to + row * to_stride);
}

void pack_b(const Kernels& kernels, const Matrix<const float>& b, float* to, Strip& strip) {
  const int width = kernels.tile_width;
  strip.b = to;
  strip.b_stride = width;
  // The spare row keeps the tiles from all starting in the same cache set.
  strip.b_tile_step = (b.rows + 1) * width;
  if (b.row_major()) return kernels.pack_tiles({b.data, b.rows, b.columns, b.stride}, to, strip.b_tile_step);
  for (std::int64_t first = 0; first < b.columns; first += width, to += strip.b_tile_step) {
    const std::int64_t columns = std::min<std::int64_t>(width, b.columns - first);
    // What was left in the unused lanes might be subnormal, and slow.
    if (columns < width) std::fill_n(to, b.rows * width, 0.0F);
    kernels.transpose({b.address(0, first), columns, b.rows, b.stride}, to, width);
  }
}

void finish_sums(const float* sums, float alpha, float beta, const Vector<float>& y) {
  if (beta == 0) {
    if (alpha == 1 && y.step == 1) {
      std::copy_n(sums, y.size, y.data);
    } else {
      for (std::int64_t i = 0; i < y.size; ++i) y.data[i * y.step] = alpha * sums[i];
    }
  } else {
    for (std::int64_t i = 0; i < y.size; ++i)
      y.data[i * y.step] = alpha * sums[i] + beta * y.data[i * y.step];
  }
}

void finish_sums(const Kernels& kernels, const Rows& sums, float alpha, float beta, const Matrix<float>& c) {
  constexpr std::int64_t edge = 64;
  alignas(64) float turned[edge * edge];
  for (std::int64_t row = 0; row < c.rows; row += edge) {
    for (std::int64_t first = 0; first < c.columns; first += edge) {
      const std::int64_t rows = std::min(edge, c.rows - row);
      const std::int64_t columns = std::min(edge, c.columns - first);
      kernels.transpose({sums.data + row * sums.stride + first, rows, columns, sums.stride}, turned, edge);
      for (std::int64_t j = 0; j < columns; ++j)
        finish_sums(turned + j * edge, alpha, beta, {c.address(row, first + j), rows});
    }
  }
}

}  // namespace pestle::blas::dense
