// Reads a panel in one of the plain formats, a vector of outputs at a time.
#pragma once

#include <utility>

#include "blas/kernels/codes.hpp"
#include "blas/plain_format.hpp"

namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE {

/// `lines` is always a vector's place in the first line of what is read.
template <std::size_t index>
class PlainReader {
 public:
  static constexpr WeightFormat format = plain_formats::all[index];
  static constexpr int groups = blas::span_groups(format);
  static constexpr int steps = format.group / 4;
  static constexpr int zero = blas::zero_code(blas::value_bits(format));

  /// Calls `action(group, scale, offset)` for each of a span's groups. The offset is the weight that `zero`
  /// stands for.
  [[gnu::always_inline]] static void for_each_scale(const std::byte* lines, const auto& action) {
    const Vec factors[] = {from_low_halves(Ints(bits_at(lines, 0, 16))),
                           from_low_halves(Ints(bits_at(lines, 16, 16)))};
#pragma GCC unroll 16
    for (int i = 0; i < groups; ++i) {
      const Vec scale =
          value_of(bits_at(lines, blas::field_bit(format, 0, i), format.scale_bits), factors[0]);
      Vec offset{};
      if constexpr (format.has_minimum) {
        offset = scale * static_cast<float>(zero) -
                 value_of(bits_at(lines, blas::field_bit(format, 1, i), format.scale_bits), factors[1]);
      }
      action(i, scale, offset);
    }
  }

  /// One step of 64 inputs' codes. The values count from `zero`.
  template <int step>
  [[gnu::always_inline]] static Ints values_at(const std::byte* lines) {
    constexpr int unit = blas::unit_steps(format.bits);
    const auto codes =
        Ints(load_codes<format.bits, step % unit>(lines + step / unit * blas::unit_bytes(format.bits)));
    if constexpr (format.code == WeightFormat::Code::integer) {
      return codes;
    } else {
      static constexpr auto table = [] {
        ByteTable bytes{};
        for (int i = 0; i < 16; ++i)
          bytes.at[i] = static_cast<std::uint8_t>(blas::code_table(format.code)[i] + zero);
        return bytes;
      }();
      return look_up(table, codes);
    }
  }

  /// Calls `action(group, values)` for each group of 64 inputs' codes.
  [[gnu::always_inline]] static void for_each_group(const std::byte* lines, const auto& action) {
    [&]<int... group>(std::integer_sequence<int, group...>) __attribute__((always_inline)) {
      (read_group<group>(lines, action, std::make_integer_sequence<int, steps>{}), ...);
    }(std::make_integer_sequence<int, group_size / format.group>{});
  }

 private:
  using Scale = WeightFormat::Scale;

  [[gnu::always_inline]] static Bits bits_at(const std::byte* lines, int first, int width) {
    Bits bits = Bits(load_ints(lines + first / 32 * cache_line)) >> (first % 32);
    if (first % 32 + width > 32)
      bits |= Bits(load_ints(lines + (first / 32 + 1) * cache_line)) << (32 - first % 32);
    return bits & (~0U >> (32 - width));
  }

  [[gnu::always_inline]] static Vec value_of(Bits field, Vec factor) {
    if constexpr (format.scale == Scale::f32) return from_bits(field);
    if constexpr (format.scale == Scale::f16) return from_low_halves(Ints(field));
    if constexpr (format.scale == Scale::exponent)
      return from_bits(Ints(field) < 2 ? (field + 1) << 21 : (field - 1) << 23);
    if constexpr (format.scale == Scale::integer)
      return factor * to_floats(Ints(field) - blas::field_zero(format));
  }

  template <int group, int... step>
  [[gnu::always_inline]] static void read_group(const std::byte* lines, const auto& action,
                                                std::integer_sequence<int, step...> /*steps*/) {
    const Ints values[] = {values_at<group * steps + step>(lines)...};
    action(group, values);
  }
};

/// The halves of values of 8 bits, for sums of 16.
inline Ints upper_halves(Ints values) { return Ints(Bits(values) >> 4 & 0x0f0f0f0fU); }
inline Ints lower_halves(Ints values) { return values & 0x0f0f0f0f; }

/// `choose<index>()` for that format.
template <class Result>
Result for_plain_format(const WeightFormat& format, const auto& choose) {
  return [&]<std::size_t... index>(std::index_sequence<index...>) {
    const Result choices[] = { choose.template operator()<index>()... };
    return choices[plain_formats::index_of(format)];
  }(std::make_index_sequence<plain_formats::all.size()>{});
}

}  // namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE
