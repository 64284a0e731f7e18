// What a matrix's numbers are. How a file stores them, and how a back end packs them, are other matters.
#pragma once

#include <compare>
#include <cstdint>

#include "base/dtype.hpp"

namespace pestle {

/// Pestle's own weights, and their inputs, are quantized in groups of this many, each with one scale.
inline constexpr int group_size = 64;

constexpr bool is_code_width(std::int64_t bits) { return (bits >= 3 && bits <= 6) || bits == 8; }

/// By default, the floats that the checkpoint has.
struct WeightFormat {
  /// `nonlinear` and `e2m1` are places in a table of 16 integers, and `e4m3` is FP8.
  enum class Code : std::uint8_t { floating, integer, nonlinear, e2m1, e4m3 };
  /// What a product makes of its inputs first. blas/quantized_format.hpp defines the rotated form, and
  /// blas/plain_format.hpp the plain one, which serves weights that another tool has quantized.
  enum class Inputs : std::uint8_t { floating, rotated, plain };
  /// An `integer` multiplies an F16 factor that several groups share.
  enum class Scale : std::uint8_t { f32, f16, bf16, exponent, integer };

  /// Pestle's own codes of that width.
  static constexpr WeightFormat rotated(int width) {
    return {Code::integer, Inputs::rotated, Scale::bf16, width, group_size, 16};
  }

  constexpr bool quantized() const { return code != Code::floating; }
  constexpr bool is_rotated() const { return inputs == Inputs::rotated; }
  constexpr bool is_plain() const { return inputs == Inputs::plain; }
  constexpr bool is_fp8() const { return code == Code::e4m3; }
  /// Whether another tool has quantized the weights.
  constexpr bool is_foreign() const { return is_plain() || is_fp8(); }
  constexpr bool rounds_inputs() const { return inputs != Inputs::floating; }
  constexpr auto operator<=>(const WeightFormat&) const = default;

  Code code = Code::floating;
  Inputs inputs = Inputs::floating;
  Scale scale = Scale::f32;
  int bits = 0;   ///< Of a code that is not a float.
  int group = 0;  ///< How many weights of a row share a scale.
  int scale_bits = 0;
  /// Whether each group also has a number to subtract, of the same kind as its scale.
  bool has_minimum = false;
  /// So many groups in a row have the same scale and minimum, which are kept once.
  int repeats = 1;
};

}  // namespace pestle
