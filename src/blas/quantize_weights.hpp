#pragma once

#include <span>

#include "blas/packing.hpp"

namespace pestle::blas {

/// Quantizes one panel under a header from `balance_inputs`. The bytes are the same on every processor. A
/// group with a weight that is not finite gets a NaN scale.
void quantize_panel(const PackedLayout& layout, std::span<const MatrixView> parts,
                    std::span<const float> header, std::int64_t panel, std::byte* out);

}  // namespace pestle::blas
