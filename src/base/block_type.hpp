// Weights that another tool has quantized, in blocks. A weight is its group's scale times its code's value,
// less the group's minimum.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/weight_format.hpp"

namespace pestle {

/// Integer scales have one factor for so many weights, and no block is longer.
inline constexpr int span_size = 256;

constexpr WeightFormat plain_format(int bits, int group, WeightFormat::Scale scale, int scale_bits,
                                    bool has_minimum = false,
                                    WeightFormat::Code code = WeightFormat::Code::integer) {
  return {code, WeightFormat::Inputs::plain, scale, bits, group, scale_bits, has_minimum};
}

/// The formats have the names of the GGUF types that use them.
namespace plain_formats {
using Scale = WeightFormat::Scale;
using Code = WeightFormat::Code;
inline constexpr WeightFormat q4_0 = plain_format(4, 32, Scale::f16, 16);
inline constexpr WeightFormat q4_1 = plain_format(4, 32, Scale::f16, 16, true);
inline constexpr WeightFormat q5_0 = plain_format(5, 32, Scale::f16, 16);
inline constexpr WeightFormat q5_1 = plain_format(5, 32, Scale::f16, 16, true);
inline constexpr WeightFormat q8_0 = plain_format(8, 32, Scale::f16, 16);
inline constexpr WeightFormat q2_k = plain_format(2, 16, Scale::integer, 4, true);
inline constexpr WeightFormat q3_k = plain_format(3, 16, Scale::integer, 6);
inline constexpr WeightFormat q4_k = plain_format(4, 32, Scale::integer, 6, true);
inline constexpr WeightFormat q5_k = plain_format(5, 32, Scale::integer, 6, true);
inline constexpr WeightFormat q6_k = plain_format(6, 16, Scale::integer, 8);
inline constexpr WeightFormat iq4_nl = plain_format(4, 32, Scale::f16, 16, false, Code::nonlinear);
inline constexpr WeightFormat iq4_xs = plain_format(4, 32, Scale::integer, 6, false, Code::nonlinear);
inline constexpr WeightFormat mxfp4 = plain_format(4, 32, Scale::exponent, 8, false, Code::e2m1);

/// GPTQ, AWQ and their kin, whose groups mostly have 128 weights.
constexpr WeightFormat int4(bool has_minimum, bool has_long_groups) {
  WeightFormat format = plain_format(4, 32, Scale::f32, 32, has_minimum);
  format.repeats = has_long_groups ? 4 : 1;
  return format;
}

/// The same weights for columns that start in the middle of a span: each scale is multiplied out, exactly.
constexpr WeightFormat unshared(WeightFormat format) {
  format.repeats = 1;
  if (format.scale != Scale::integer) return format;
  return plain_format(format.bits, format.group, Scale::f32, 32, format.has_minimum, format.code);
}

/// Each has kernels.
inline constexpr std::array all{q4_0,
                                q4_1,
                                q5_0,
                                q5_1,
                                q8_0,
                                q2_k,
                                q3_k,
                                q4_k,
                                q5_k,
                                q6_k,
                                iq4_nl,
                                iq4_xs,
                                mxfp4,
                                unshared(q2_k),
                                unshared(q3_k),
                                unshared(q4_k),
                                unshared(q5_k),
                                unshared(q6_k),
                                unshared(iq4_xs),
                                int4(false, false),
                                int4(false, true),
                                int4(true, true)};

/// Its place in `all`, or past the last.
constexpr std::size_t index_of(const WeightFormat& format) {
  std::size_t index = 0;
  while (index < all.size() && all[index] != format) ++index;
  return index;
}
}  // namespace plain_formats

/// A weight is its code's value times its group's scale, rounded to fp32. Its products are then those of
/// floats.
inline constexpr WeightFormat fp8_format{
    WeightFormat::Code::e4m3, WeightFormat::Inputs::floating, WeightFormat::Scale::f32, 8, 128, 32};

/// The same with a scale for every weight, which no kernel takes. A block then has 16 weights.
constexpr WeightFormat with_own_scales(WeightFormat format) {
  format.group = 1;
  return format;
}

/// One block's numbers, each apart. Where the format has no minimum, an integer code or scale of n bits
/// counts from -2^(n-1); otherwise from 0.
struct UnpackedBlock {
  std::uint8_t codes[span_size];
  /// The bits of each group's scale, and of each one's minimum.
  std::uint32_t fields[2][span_size / 16];
  /// For those two, if they are integers.
  Half factors[2];
};

/// How a file stores a row.
struct BlockType {
  std::string_view name;
  int weights = 1;  ///< In a block; a power of two.
  int bytes = 0;
  WeightFormat coding;
  /// Null for floats, and where `BlockRows` gathers the blocks.
  void (*unpack)(const std::uint8_t* block, UnpackedBlock& out) = nullptr;
  DType decoded = DType::f32;  ///< The narrowest type that holds its weights.
};

}  // namespace pestle
