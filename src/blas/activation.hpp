#pragma once

#include <cstdint>

namespace pestle {

enum class Activation : std::uint8_t { none, relu, silu, gelu, gelu_tanh, tanh, sigmoid };

/// gpt-oss's gated unit, in place of an activation if `limit` is not 0. The gate g is cut off at the limit,
/// and the value v on both sides. The result is g * sigmoid(sharpness * g) * (v + 1).
struct ClampedGate {
  float limit = 0;
  float sharpness = 1;

  bool operator==(const ClampedGate&) const = default;
};

}  // namespace pestle
