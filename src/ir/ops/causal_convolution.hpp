#pragma once

#include <cstdint>

#include "blas/activation.hpp"
#include "ir/node.hpp"

namespace pestle::ir {

inline constexpr std::int64_t max_taps = 64;
/// The state is in blocks of this many columns.
inline constexpr std::int64_t convolution_block = 256;

struct ConvolutionOptions {
  int layer = 0;  ///< Whose state this is.
  Activation activation = Activation::none;

  bool operator==(const ConvolutionOptions&) const = default;
};

/// Each column on its own: the activation of the bias plus a weighted sum of the sequence's latest inputs.
/// `weights` has a row for each of those, the oldest first. `bias` may be null.
Value causal_convolution(const Value& x, const Value& weights, const Value& bias,
                         const ConvolutionOptions& options);

}  // namespace pestle::ir
