// Products with only some of a matrix's panels.
#pragma once

#include <cstdint>
#include <span>

#include "blas/product.hpp"

namespace pestle::blas {

/// Writes the outputs of up to `tile_panels` panels for one of a product's rows, with the bits that
/// `multiply` gives them. The product has no epilogue, and if it is quantized, its `groups` are already
/// filled.
void multiply_chosen(const Product& product, std::int64_t row, std::span<const std::int32_t> panels, Isa isa);

/// The same for any number of panels, across the pool.
void multiply_chosen(const Product& product, std::int64_t row, std::span<const std::int32_t> panels, Isa isa,
                     ThreadPool& pool);

/// How many of a row's panels `scan_and_refine` computes again.
inline constexpr int refined_panels = 32;

/// Computes a product that has no epilogue with `scan`, a narrower copy of its weights. In each row, the
/// `refined_panels` with the largest outputs, and of equal ones the first, are then computed with the weights
/// themselves. Allocates nothing.
void scan_and_refine(const Product& product, const PackedMatrix& scan, Isa isa, ThreadPool& pool);

}  // namespace pestle::blas
