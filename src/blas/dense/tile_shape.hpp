// For kernel sources only: the tile that suits the registers of the instruction set being compiled for.
#pragma once

#include "blas/dense/kernels.hpp"
#include "blas/simd/vec.hpp"

namespace pestle::blas::dense::inline PESTLE_SIMD_NAMESPACE {

inline constexpr int tile_vecs = simd::accumulators >= 4 * strip_rows   ? 4
                                 : simd::accumulators >= 2 * strip_rows ? 2
                                                                        : 1;
inline constexpr int tile_columns = tile_vecs * simd::lanes;
static_assert(max_tile_width % tile_columns == 0);

}  // namespace pestle::blas::dense::inline PESTLE_SIMD_NAMESPACE
