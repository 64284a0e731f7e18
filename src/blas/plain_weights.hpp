// Between a file's rows of blocks, their weights, and panels of plain_format.hpp or of FP8.
#pragma once

#include <span>

#include "base/coded_matrix.hpp"
#include "blas/packing.hpp"

namespace pestle::blas {

/// The format in which panels hold this part's very weights; floats if it has no kernels, or if its columns
/// cut through a group.
WeightFormat packable_coding(const CodedMatrix& matrix);

/// Writes the weights of one row's `columns`.
void decode_blocks(const CodedMatrix& matrix, std::int64_t row, float* out);

/// The same for rows of floats, at their stored width.
void copy_floats(const CodedMatrix& matrix, std::int64_t row, std::byte* out);

/// Packs one panel of a matrix whose rows are those of `parts` in turn, and changes no weight.
void pack_plain_panel(const PackedLayout& layout, std::span<const CodedMatrix> parts, std::int64_t panel,
                      std::byte* out);

/// The same for FP8.
void pack_fp8_panel(const PackedLayout& layout, std::span<const CodedMatrix> parts, std::int64_t panel,
                    std::byte* out);

void decode_fp8_lane(const PackedLayout& layout, const std::byte* panel, int lane, float* out);
void decode_plain_lane(const PackedLayout& layout, const std::byte* panel, int lane, float* out);

}  // namespace pestle::blas
