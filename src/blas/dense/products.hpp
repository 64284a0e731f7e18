// Products of plain fp32 matrices, whose shapes the caller has checked.
#pragma once

#include <span>

#include "blas/dense/team.hpp"
#include "pestle/blas.hpp"

namespace pestle::blas::dense {

/// Each output is alpha * sum + beta * c, where the sum is one FMA chain from zero, in input order.
void gemm(const Gemm& product, Team& team);
void gemm_batch(std::span<const Gemm> products, Team& team);

/// A column-major matrix gives the sums of `gemm`; a row-major one gives those of simd/reduce.hpp.
void gemv(const Gemv& product, Team& team);

}  // namespace pestle::blas::dense
