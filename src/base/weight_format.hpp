// What a matrix's numbers are. How a file stores them, and how a back end packs them, are other matters.
#pragma once

#include <compare>
#include <cstdint>

#include "base/dtype.hpp"

namespace pestle {

/// Inputs are quantized in groups of this many, each with one scale, and so are Pestle's own weights.
inline constexpr int group_size = 64;

constexpr bool is_code_width(std::int64_t bits) { return (bits >= 3 && bits <= 6) || bits == 8; }

/// By default, the floats that the checkpoint has.
struct WeightFormat {
  enum class Code : std::uint8_t { floating, integer };
  /// What a product makes of its inputs first. blas/quantized_format.hpp defines the rotated form.
  enum class Inputs : std::uint8_t { floating, rotated };

  /// Pestle's own codes of that width.
  static constexpr WeightFormat rotated(int width) {
    return {Code::integer, Inputs::rotated, DType::bf16, width, group_size};
  }

  constexpr bool quantized() const { return code != Code::floating; }
  constexpr bool has_kernels() const {
    return *this == WeightFormat{} || (is_code_width(bits) && *this == rotated(bits));
  }
  constexpr auto operator<=>(const WeightFormat&) const = default;

  Code code = Code::floating;
  Inputs inputs = Inputs::floating;
  DType scale_type = DType::f32;
  int bits = 0;   ///< Of a code that is not a float.
  int group = 0;  ///< How many weights of a row share a scale.
};

}  // namespace pestle
