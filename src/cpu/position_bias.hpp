#pragma once

#include <cstdint>
#include <numbers>

namespace pestle::cpu {

/// The rows of `ir::attention`'s table of biases, from some head's on.
struct PositionBias {
  const float* table = nullptr;  ///< Null if there is no bias.
  std::int64_t stride = 0;
  std::int64_t reach = 0;

  /// In units of ln 2, for a key that lies `distance` after its query.
  [[gnu::always_inline]] float at(std::int64_t head, std::int64_t distance) const {
    const std::int64_t near = distance < -reach ? -reach : distance > reach ? reach : distance;
    return table[head * stride + reach + near] * std::numbers::log2e_v<float>;
  }
};

}  // namespace pestle::cpu
