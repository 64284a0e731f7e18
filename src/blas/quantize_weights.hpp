// Rounds a matrix's weights to codes. The bytes are the same on every processor.
#pragma once

#include <span>
#include <vector>

#include "blas/packing.hpp"

namespace pestle::blas {

/// Quantizes one panel under a header from `balance_inputs`, each weight to its nearest code. A group with a
/// weight that is not finite gets a NaN scale.
void quantize_panel(const PackedLayout& layout, std::span<const MatrixView> parts,
                    std::span<const float> header, std::int64_t panel, std::byte* out);

/// How rounding errors are passed on within some whole groups of transformed inputs. Weights are rounded from
/// the last to the first, and weight k first takes on `shares[k][j]` of the error of each weight j > k.
/// What it then misses by counts `shares[k][k]` times in the product's squared error.
struct Feedback {
  Range inputs;
  std::vector<float> shares;
};

/// Quantizes up to `tile_panels` panels with error feedback, to fewer than 8 bits. `blocks` cover the inputs.
void quantize_panels(const PackedLayout& layout, std::span<const MatrixView> parts,
                     std::span<const float> header, std::span<const Feedback> blocks, Range panels,
                     std::byte* out);

/// A copy of a panel of `wide` with fewer bits, for the same header.
void narrow_panel(const PackedLayout& wide, const std::byte* panel, int bits, std::byte* out);

}  // namespace pestle::blas
