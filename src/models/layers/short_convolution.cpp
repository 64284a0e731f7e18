#include "models/layers/short_convolution.hpp"

#include "models/layers/projections.hpp"
#include "models/layers/recurrent_parts.hpp"

namespace pestle::models {

ShortConvolution::ShortConvolution(const Config& config, std::int64_t usual_taps)
    : taps_(read_taps(config, "conv_L_cache", usual_taps)), has_bias_(config.get<bool>("conv_bias", false)) {}

Value ShortConvolution::operator()(const Value& x, const Weights& w, int layer) const {
  const std::int64_t width = x->shape.columns;
  const auto [gate_before, gate_after, values] =
      split_columns(dense(x, w["in_proj"], 3 * width, has_bias_), width, width, width);
  const Value mixed = convolve(gate_before * values, w["conv"], taps_, has_bias_, {.layer = layer});
  return dense(gate_after * mixed, w["out_proj"], width, has_bias_);
}

}  // namespace pestle::models
