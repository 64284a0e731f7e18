// Chooses a quantized matrix's header: what is taken out of each input's weights before they are rounded.
#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.hpp"
#include "blas/packing.hpp"

namespace pestle::blas {

/// The multipliers and then the means. `input_power` estimates each input's mean square; only its proportions
/// matter, and a poor estimate costs only precision. Values that are not finite are ignored.
std::vector<float> balance_inputs(const PackedLayout& layout, std::span<const MatrixView> parts,
                                  std::span<const double> input_power, ThreadPool& pool);

}  // namespace pestle::blas
