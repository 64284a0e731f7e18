#include "blas/dense/methods.hpp"

namespace pestle::blas::dense {
namespace {

/// Up to here the operands stay in the nearest caches whatever their strides, and threads gain nothing.
constexpr std::int64_t max_edge = 128;
constexpr std::int64_t max_work = 1 << 20;
constexpr std::int64_t stack_floats = 65 * 64;

void multiply_strips(const Kernels& kernels, Strip& strip, const float* a, float* c, std::int64_t rows) {
  for (std::int64_t row = 0; row < rows; row += strip.rows) {
    strip.rows = next_strip_rows(rows - row);
    strip.a = a + row * strip.a_stride;
    strip.c = c + row * strip.c_stride;
    kernels.multiply_strip(strip);
  }
}

}  // namespace

bool try_multiply_small(const Gemm& product, const Kernels& kernels) {
  const auto& [a, b, c, alpha, beta] = product;
  const std::int64_t depth = a.columns;
  if (std::max({c.rows, c.columns, depth}) > max_edge || c.rows * c.columns * depth >= max_work) return false;
  // Both widths are powers of two. Only whole vectors of `b` can be read where they are.
  const std::int64_t in_tiles = c.columns & -kernels.tile_width;
  const bool ragged = (c.columns & (kernels.vector_width - 1)) != 0;
  const std::int64_t in_place = !b.row_major() ? 0 : ragged ? in_tiles : c.columns;
  const std::int64_t packed = (c.columns - in_place + kernels.tile_width - 1) & -kernels.tile_width;
  if (packed * (depth + 1) > stack_floats || (!a.row_major() && a.rows * depth > stack_floats)) return false;

  alignas(64) float a_copy[stack_floats];
  alignas(64) float b_copy[stack_floats];
  if (!a.row_major()) pack_a(kernels, a, a_copy, depth);
  const float* const rows = a.row_major() ? a.data : a_copy;
  Strip strip{.columns = in_place,
              .depth = depth,
              .a_stride = a.row_major() ? a.stride : depth,
              .c_stride = c.stride,
              .alpha = alpha,
              .beta = beta};
  point_at_b(kernels, b, strip);
  if (in_place > 0) multiply_strips(kernels, strip, rows, c.data, c.rows);
  if (packed > 0) {
    strip.columns = c.columns - in_place;
    pack_b(kernels, part_of(b, {0, depth}, {in_place, c.columns}), b_copy, strip);
    multiply_strips(kernels, strip, rows, c.data + in_place, c.rows);
  }
  return true;
}

}  // namespace pestle::blas::dense
