#include <bit>

#include "blas/dense/kernels.hpp"
#include "blas/dense/transposed_load.hpp"
#include "blas/simd/reduce.hpp"

namespace pestle::blas::dense {
namespace {

using simd::lanes;
using simd::logical_lanes;
using simd::Vec;

/// One core needs about four streams to draw all the memory bandwidth that it can get.
constexpr int streams = 4;
/// Covers memory latency at the rate that one stream is consumed.
constexpr int lookahead = 256;
/// A sweep also loads and stores every sum, so it takes more rows. More streams each need less lookahead.
constexpr int sweep_rows = 6;
constexpr int sweep_lookahead = 128;
constexpr int band_lookahead = 64;

/// Adds `count` rows to the sums in one sweep.
template <int count>
void add_rows(const float* data, const Rows& rows, const float* x, std::int64_t x_step, float* sums) {
  const std::int64_t length = rows.length;
  const std::int64_t stride = rows.stride;
  Vec factors[count];
  for (int i = 0; i < count; ++i) factors[i] = simd::broadcast(x[i * x_step]);
  const auto add = [&](std::int64_t at, std::int64_t left) {
    Vec sum = simd::load(sums + at);
    for (int i = 0; i < count; ++i)
      sum = simd::fma(factors[i], simd::load_first(data + i * stride + at, left), sum);
    simd::store(sums + at, sum);
  };
  std::int64_t at = 0;
  for (; at + line_floats <= length; at += line_floats) {
    // Near its end, each stream runs on into the row that takes its place.
    const std::int64_t ahead =
        at + sweep_lookahead < length ? sweep_lookahead : count * stride + sweep_lookahead - length;
    for (int i = 0; i < count; ++i) __builtin_prefetch(data + i * stride + at + ahead, 0, 2);
    for (int part = 0; part < line_floats; part += lanes) add(at + part, lanes);
  }
  for (; at < length; at += lanes) add(at, length - at);
}

template <int count>
struct Dots {
  float values[count];
};

template <int count>
Dots<count> dot_block(const float* data, std::int64_t stride, const float* x, std::int64_t length) {
  constexpr int vecs = logical_lanes / lanes;
  Vec parts[count][vecs] = {};
  const auto add = [&](const float* values, std::int64_t step, const float* factors) {
#pragma GCC unroll 16
    for (int i = 0; i < count * vecs; ++i) {
      const int at = i / count * lanes;
      Vec& part = parts[i % count][i / count];
      part = simd::fma(simd::load(values + i % count * step + at), simd::load(factors + at), part);
    }
  };
  std::int64_t at = 0;
  for (; at + logical_lanes <= length; at += logical_lanes) {
    for (int i = 0; i < count; ++i) __builtin_prefetch(data + i * stride + at + lookahead, 0, 2);
    add(data + at, stride, x + at);
  }
  if (at < length) {
    // Every logical lane takes part, because adding zero can change the sign of a zero.
    float last[count + 1][logical_lanes] = {};
    for (int i = 0; i <= count; ++i)
      std::memcpy(last[i], (i < count ? data + i * stride : x) + at, (length - at) * sizeof(float));
    add(last[0], logical_lanes, last[count]);
  }
  Dots<count> dots;
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) {
    Vec row[vecs];
    for (int v = 0; v < vecs; ++v) row[v] = parts[i][v];
    dots.values[i] = simd::fold_lanes(row, [](auto a, auto b) { return a + b; });
  }
  return dots;
}

template <int count>
Dots<count> dot(const float* data, std::int64_t stride, const float* x, std::int64_t length) {
  if (length <= simd::sum_block) return dot_block<count>(data, stride, x, length);
  const auto left = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(length - 1)));
  Dots<count> dots = dot<count>(data, stride, x, left);
  const Dots<count> rest = dot<count>(data + left, stride, x + left, length - left);
  for (int i = 0; i < count; ++i) dots.values[i] += rest.values[i];
  return dots;
}

/// The chains of `line_floats` rows. Each vector of them waits for its last FMA, so several take turns.
void chain_band(const float* data, const Rows& rows, const float* x, std::int64_t x_step, float* sums) {
  constexpr int vecs = line_floats / lanes;
  const std::int64_t length = rows.length;
  const std::int64_t stride = rows.stride;
  Vec chains[vecs] = {};
  std::int64_t at = 0;
  for (; at + line_floats <= length; at += line_floats) {
    const std::int64_t ahead =
        at + band_lookahead < length ? band_lookahead : line_floats * stride + band_lookahead - length;
#pragma GCC unroll 4
    for (int v = 0; v < vecs; ++v) {
      const float* band = data + v * lanes * stride + at;
      for (int i = 0; i < lanes; ++i) __builtin_prefetch(band + i * stride + ahead, 0, 2);
#pragma GCC unroll 1
      for (int quad = 0; quad < line_floats; quad += 4) {
        Vec columns[4];
        load_columns(band + quad, stride, columns);
        for (int i = 0; i < 4; ++i)
          chains[v] = simd::fma(columns[i], simd::broadcast(x[(at + quad + i) * x_step]), chains[v]);
      }
    }
  }
  for (int v = 0; v < vecs; ++v) {
    Vec chain = chains[v];
    for (std::int64_t k = at; k < length; ++k) {
      Vec column;
      for (int i = 0; i < lanes; ++i) column[i] = data[(v * lanes + i) * stride + k];
      chain = simd::fma(column, simd::broadcast(x[k * x_step]), chain);
    }
    simd::store(sums + v * lanes, chain);
  }
}

}  // namespace

template <Isa isa>
void chain_rows(const Rows& rows, const float* x, std::int64_t x_step, float* sums) {
  for (std::int64_t next = 0; next < rows.count; next += line_floats) {
    // The last band is moved back to end at the edge, and computes some sums again.
    const std::int64_t row = next + line_floats <= rows.count ? next : rows.count - line_floats;
    chain_band(rows.data + row * rows.stride, rows, x, x_step, sums + row);
  }
}

template <Isa isa>
void combine_rows(const Rows& rows, const float* x, std::int64_t x_step, float* sums) {
  for (std::int64_t at = 0; at < rows.length; at += lanes) simd::store(sums + at, Vec{});
  std::int64_t row = 0;
  for (; row + sweep_rows <= rows.count; row += sweep_rows)
    add_rows<sweep_rows>(rows.data + row * rows.stride, rows, x + row * x_step, x_step, sums);
  for (; row < rows.count; ++row)
    add_rows<1>(rows.data + row * rows.stride, rows, x + row * x_step, x_step, sums);
}

template <Isa isa>
void dot_rows(const Rows& rows, const float* x, float* sums) {
  // Rows far apart make streams that run on unbroken from one row into the next.
  const std::int64_t apart = rows.count / streams;
  for (std::int64_t row = 0; row < apart; ++row) {
    const Dots dots = dot<streams>(rows.data + row * rows.stride, apart * rows.stride, x, rows.length);
    for (int i = 0; i < streams; ++i) sums[row + i * apart] = dots.values[i];
  }
  for (std::int64_t row = apart * streams; row < rows.count; ++row)
    sums[row] = dot<1>(rows.data + row * rows.stride, 0, x, rows.length).values[0];
}

template void combine_rows<simd::isa>(const Rows&, const float*, std::int64_t, float*);
template void chain_rows<simd::isa>(const Rows&, const float*, std::int64_t, float*);
template void dot_rows<simd::isa>(const Rows&, const float*, float*);

}  // namespace pestle::blas::dense
