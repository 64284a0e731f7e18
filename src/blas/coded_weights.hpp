// Between quantized weights as a file holds them and as panels.
#pragma once

#include <span>
#include <vector>

#include "base/coded_matrix.hpp"
#include "blas/packing.hpp"

namespace pestle::blas {

/// Writes the weights of one row's `columns`.
void decode_row(const CodedMatrix& matrix, std::int64_t row, float* out);

/// The multipliers and then the means, as `balance_inputs` lays them out. Its columns start at a group.
std::vector<float> header_of(const CodedMatrix& matrix);

/// Packs one panel of a matrix whose rows are those of `parts` in turn, and changes no code. Returns the part
/// that breaks the format's rules, if one does.
const CodedMatrix* repack_panel(const PackedLayout& layout, std::span<const CodedMatrix> parts,
                                std::int64_t panel, std::byte* out);

/// The other way: writes a panel's rows of a `CodedMatrix`'s codes and scales. `layout` has one section.
void store_panel(const PackedLayout& layout, std::int64_t panel, const std::byte* packed, std::byte* codes,
                 std::byte* scales);

}  // namespace pestle::blas
