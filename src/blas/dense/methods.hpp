// The ways to compute a product that is not empty, and the steps that they share. All give the same bits.
#pragma once

#include <algorithm>

#include "base/integers.hpp"
#include "blas/dense/team.hpp"
#include "pestle/blas.hpp"

namespace pestle::blas::dense {

/// On the caller's stack and thread, if the product is small enough for that. `c` is row-major.
bool try_multiply_small(const Gemm& product, const Kernels& kernels);

/// Blocks of `b` are packed to stay in L2 while the rows of `a` stream past.
void multiply_blocked(const Gemm& product, const Crew& crew);

/// The rows of a row-major `b` stream past a few rows of outputs.
void multiply_few_rows(const Gemm& product, const Crew& crew);
inline constexpr std::int64_t max_few_rows = 64;

/// A product with one row or column of outputs, as chains. A row-major `a` has `line_floats` rows or more.
void multiply_vector(const Gemv& product, const Crew& crew);

template <class Float>
Matrix<Float> part_of(const Matrix<Float>& matrix, Range rows, Range columns) {
  return {matrix.address(rows.begin, columns.begin), rows.size(), columns.size(), matrix.layout,
          matrix.stride};
}

/// The same sums, for the transposed output.
inline Gemm transposed(const Gemm& product) {
  return {product.b.transposed(), product.a.transposed(), product.c.transposed(), product.alpha,
          product.beta};
}

template <class Float>
Vector<Float> row_of(const Matrix<Float>& matrix, std::int64_t row) {
  return {matrix.address(row, 0), matrix.columns, matrix.row_major() ? 1 : matrix.stride};
}

/// Part `index` of `parts` nearly equal ones, which begin at multiples of `unit`.
inline Range aligned_part(std::int64_t total, std::int64_t unit, std::int64_t parts, std::int64_t index) {
  const Range units = even_part(ceil_div(total, unit), parts, index);
  return {units.begin * unit, std::min(total, units.end * unit)};
}

/// The next strip's height. A last strip of one or two rows would leave the FMA units waiting.
inline int next_strip_rows(std::int64_t rows_left) {
  if (rows_left <= strip_rows) return static_cast<int>(rows_left);
  return rows_left <= strip_rows + 2 ? strip_rows - 2 : strip_rows;
}

/// Copies `a` row by row.
void pack_a(const Kernels& kernels, const Matrix<const float>& a, float* to, std::int64_t to_stride);

/// Copies `b` tile by tile, and points `strip` at the copy.
void pack_b(const Kernels& kernels, const Matrix<const float>& b, float* to, Strip& strip);

/// Has `strip` read a row-major `b` where it is. Its rows are whole vectors.
inline void point_at_b(const Kernels& kernels, const Matrix<const float>& b, Strip& strip) {
  strip.b = b.data;
  strip.b_stride = b.stride;
  strip.b_tile_step = kernels.tile_width;
}

/// y = alpha * sums + beta * y.
void finish_sums(const float* sums, float alpha, float beta, const Vector<float>& y);

/// The same for a column-major matrix, whose sums are in rows.
void finish_sums(const Kernels& kernels, const Rows& sums, float alpha, float beta, const Matrix<float>& c);

}  // namespace pestle::blas::dense
