#pragma once

#include <cstdint>

#include "models/layers/blocks.hpp"

namespace pestle::models {

/// LFM's mixer of tokens: a convolution over the last few, with a gate before it and another after it.
class ShortConvolution {
 public:
  ShortConvolution(const Config& config, std::int64_t usual_taps);

  Value operator()(const Value& x, const Weights& w, int layer) const;

 private:
  std::int64_t taps_;
  bool has_bias_;
};

}  // namespace pestle::models
