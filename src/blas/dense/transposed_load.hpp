// For kernel sources only: reading columns of a row-major matrix as vectors.
#pragma once

#include <utility>

#include "blas/simd/vec.hpp"

namespace pestle::blas::dense::inline PESTLE_SIMD_NAMESPACE {

using Quad = float __attribute__((vector_size(16)));

template <class Part, int... lane>
auto join(Part low, Part high, std::integer_sequence<int, lane...> /*lanes*/) {
  return __builtin_shufflevector(low, high, lane...);
}

/// Four values from each of `quads` places, `step` apart.
template <int quads>
auto load_quads(const float* from, [[maybe_unused]] std::int64_t step) {
  if constexpr (quads == 1) {
    Quad quad;
    std::memcpy(&quad, from, sizeof quad);
    return quad;
  } else {
    return join(load_quads<quads / 2>(from, step), load_quads<quads / 2>(from + quads / 2 * step, step),
                std::make_integer_sequence<int, 4 * quads>());
  }
}

/// Within each quad, alternates runs of `run` values from one half of `a` and the same half of `b`.
template <int run, int half, int... lane>
simd::Vec interleave(simd::Vec a, simd::Vec b, std::integer_sequence<int, lane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b,
      (lane / run % 2 * simd::lanes + lane / 4 * 4 + 2 * half + (run == 1 ? lane / 2 % 2 : lane % 2))...);
}

/// Four columns of as many rows as a vector has lanes. The loads do all the moving between quads.
[[gnu::always_inline]] inline void load_columns(const float* from, std::int64_t stride,
                                                simd::Vec (&columns)[4]) {
  constexpr auto each = std::make_integer_sequence<int, simd::lanes>();
  simd::Vec rows[4];
  for (int i = 0; i < 4; ++i) rows[i] = load_quads<simd::lanes / 4>(from + i * stride, 4 * stride);
  const simd::Vec low[] = {interleave<1, 0>(rows[0], rows[1], each),
                           interleave<1, 0>(rows[2], rows[3], each)};
  const simd::Vec high[] = {interleave<1, 1>(rows[0], rows[1], each),
                            interleave<1, 1>(rows[2], rows[3], each)};
  columns[0] = interleave<2, 0>(low[0], low[1], each);
  columns[1] = interleave<2, 1>(low[0], low[1], each);
  columns[2] = interleave<2, 0>(high[0], high[1], each);
  columns[3] = interleave<2, 1>(high[0], high[1], each);
}

}  // namespace pestle::blas::dense::inline PESTLE_SIMD_NAMESPACE
