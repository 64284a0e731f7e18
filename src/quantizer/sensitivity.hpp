#pragma once

#include <span>
#include <vector>

#include "quantizer/widths.hpp"

namespace pestle::quantizer {

/// A model with `bits` for every unit, beside the weights that it was made from.
struct RoughModel {
  const Config& config;
  const TensorMap& original;
  const TensorMap& quantized;
  int bits;
};

/// For each unit, the KL divergence that its errors alone cause over the passages.
std::vector<float> measure_sensitivities(std::span<const Unit> units, const RoughModel& rough,
                                         std::span<const Passage> passages, Algebra& algebra,
                                         const Report& report);

}  // namespace pestle::quantizer
