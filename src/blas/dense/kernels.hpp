// The kernels that dense products are made of. kernels/dense_*.cpp define them for each instruction set.
#pragma once

#include <cstdint>

#include "base/isa.hpp"

namespace pestle::blas::dense {

inline constexpr int strip_rows = 6;
inline constexpr int line_floats = 16;
/// The widest tile of any instruction set, and a multiple of them all.
inline constexpr int max_tile_width = 64;

/// Carries on the FMA chains of a few rows of outputs, over `depth` more inputs.
struct Strip {
  int rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  const float* a = nullptr;
  std::int64_t a_stride = 0;
  /// The rows of `b` and `sums` are used up to a whole number of vectors.
  const float* b = nullptr;
  std::int64_t b_stride = 0;
  std::int64_t b_tile_step = 0;  ///< From one tile's columns to the next tile's.
  float* sums = nullptr;
  std::int64_t sums_stride = 0;
  /// Start from `sums` instead of from zero.
  bool resume = false;
  /// If set, the chains end here and `sums` is not written: c = alpha * sum + beta * c.
  float* c = nullptr;
  std::int64_t c_stride = 0;
  float alpha = 1;
  float beta = 0;
  /// If set, the rows of `a` that come next. They are drawn into L2, and so are the next rows of the output.
  const float* upcoming = nullptr;
  /// A cache line of each is fetched once in this many inputs, a multiple of `line_floats`.
  std::int64_t upcoming_period = 0;
};

/// Rows of adjacent values.
struct Rows {
  const float* data = nullptr;
  std::int64_t count = 0;
  std::int64_t length = 0;
  std::int64_t stride = 0;
};

/// A tile is `strip_rows` by this many outputs, all in registers.
template <Isa isa>
int tile_width();

template <Isa isa>
int vector_width();

template <Isa isa>
void multiply_strip(const Strip& strip);

/// Cuts the rows into tiles' widths, `tile_step` apart, and pads the last with zeros.
template <Isa isa>
void pack_tiles(const Rows& from, float* to, std::int64_t tile_step);

template <Isa isa>
void transpose(const Rows& from, float* to, std::int64_t to_stride);

/// sums[j] = the FMA chain over i of x[i * x_step] * rows[i][j]. `sums` has room for whole vectors.
template <Isa isa>
void combine_rows(const Rows& rows, const float* x, std::int64_t x_step, float* sums);

/// sums[i] = the FMA chain over j of rows[i][j] * x[j * x_step]. There are `line_floats` rows or more.
template <Isa isa>
void chain_rows(const Rows& rows, const float* x, std::int64_t x_step, float* sums);

/// sums[i] = rows[i] · x, added in the order of simd/reduce.hpp.
template <Isa isa>
void dot_rows(const Rows& rows, const float* x, float* sums);

}  // namespace pestle::blas::dense
