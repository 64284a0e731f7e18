#include "blas/dense/kernels.hpp"
#include "blas/dense/tile_shape.hpp"
#include "blas/dense/transposed_load.hpp"

namespace pestle::blas::dense {
namespace {

using simd::lanes;
using simd::Vec;

/// Each row is a stream from memory, and one short stream at a time would leave most of the bandwidth idle.
constexpr int rows_at_once = 8;

/// Packs `count` rows side by side.
template <int count>
void pack_rows(const float* from, const Rows& rows, float* tile, std::int64_t tile_step) {
  const std::int64_t length = rows.length;
  const std::int64_t stride = rows.stride;
  std::int64_t first = 0;
  for (; first + tile_columns <= length; first += tile_columns, tile += tile_step) {
    for (int row = 0; row < count; ++row) {
      const float* values = from + row * stride + first;
      for (int at = 0; at < tile_columns; at += lanes) {
        simd::store(tile + row * tile_columns + at, simd::load(values + at));
      }
    }
  }
  if (first == length) return;
  for (int row = 0; row < count; ++row, tile += tile_columns) {
    for (int at = 0; at < tile_columns; at += lanes) {
      const std::int64_t left = length - first - at;
      simd::store(tile + at, left > 0 ? simd::load_first(from + row * stride + first + at, left) : Vec{});
    }
  }
}

}  // namespace

template <Isa isa>
void pack_tiles(const Rows& from, float* to, std::int64_t tile_step) {
  std::int64_t row = 0;
  for (; row + rows_at_once <= from.count; row += rows_at_once) {
    pack_rows<rows_at_once>(from.data + row * from.stride, from, to + row * tile_columns, tile_step);
  }
  for (; row < from.count; ++row)
    pack_rows<1>(from.data + row * from.stride, from, to + row * tile_columns, tile_step);
}

template <Isa isa>
void transpose(const Rows& from, float* to, std::int64_t to_stride) {
  const auto [data, count, length, stride] = from;
  if (count < lanes || length < 4) {
    for (std::int64_t row = 0; row < count; ++row) {
      for (std::int64_t at = 0; at < length; ++at) to[at * to_stride + row] = data[row * stride + at];
    }
    return;
  }
  // The last piece each way is moved back to end at the edge, and copies some values again.
  for (std::int64_t next_row = 0; next_row < count; next_row += lanes) {
    const std::int64_t row = next_row + lanes <= count ? next_row : count - lanes;
    for (std::int64_t next = 0; next < length; next += 4) {
      const std::int64_t at = next + 4 <= length ? next : length - 4;
      const float* piece = data + row * stride + at;
      if (next % line_floats == 0) {
        for (int i = 0; i < lanes; ++i) __builtin_prefetch(piece + (lanes + i) * stride, 0, 2);
      }
      Vec columns[4];
      load_columns(piece, stride, columns);
      for (int i = 0; i < 4; ++i) simd::store(to + (at + i) * to_stride + row, columns[i]);
    }
  }
}

template void pack_tiles<simd::isa>(const Rows&, float*, std::int64_t);
template void transpose<simd::isa>(const Rows&, float*, std::int64_t);

}  // namespace pestle::blas::dense
