#pragma once

#include "blas/activation.hpp"
#include "ir/node.hpp"

namespace pestle::ir {

/// activation(x * weight^T + bias) + residual. The node's inputs are those four, less the absent ones.
struct LinearOptions {
  bool has_bias = false;
  Activation activation = Activation::none;
  /// The first half of the product is activated, and multiplies the second half.
  bool gated = false;
  bool has_residual = false;

  bool operator==(const LinearOptions&) const = default;
};

/// A linear node's operands by name. `bias` and `residual` may be null.
struct Linear {
  Value x;
  Value weight;
  Value bias;
  Activation activation = Activation::none;
  bool gated = false;
  Value residual;

  static Linear of(const Value& node);
  Value node() const;
};

/// x * weight^T.
Value linear(const Value& x, const Value& weight);

}  // namespace pestle::ir
