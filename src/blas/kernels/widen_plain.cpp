#include <cstring>
#include <utility>

#include "blas/kernels/codes.hpp"
#include "blas/plain_kernels.hpp"

namespace pestle::blas {
namespace {

using simd::Bits;
using simd::cache_line;
using simd::Ints;
using simd::Vec;
using Scale = WeightFormat::Scale;

template <class Vector>
[[gnu::always_inline]] inline void store_line(std::byte* group, int line, Vector value) {
  std::memcpy(group + line * cache_line, &value, sizeof value);
}

/// Works on one vector of a panel's lanes at a time.
template <std::size_t index, bool pairs>
class Widener {
 public:
  static constexpr WeightFormat format = plain_formats::all[index];
  static constexpr WidenedGroup group = widened_group<simd::ByteSum>(format, pairs);
  static_assert(group.bytes() * span_groups(format) <= widened_span_bytes);

  static void widen(const std::byte* spans, std::int64_t depth, std::byte* out) {
    for (; depth > 0; depth -= span_size, spans += span_bytes(format), out += groups * group.bytes()) {
      const std::int64_t own_depth = depth < span_size ? depth : span_size;
      for (std::size_t lane = 0; lane < cache_line; lane += sizeof(Vec)) {
        widen_fields(spans + lane, out + lane);
#pragma GCC unroll 1
        for (int part = 0; part * group_size < own_depth; ++part) {
          widen_codes(spans + fields_bytes(format) + part * group_bytes(format.bits) + lane,
                      out + part * (group_size / format.group) * group.bytes() + lane);
        }
      }
    }
  }

 private:
  static constexpr int groups = span_groups(format);
  static constexpr int zero = zero_code(value_bits(format));

  [[gnu::always_inline]] static Bits bits_at(const std::byte* lines, int first, int width) {
    Bits bits = Bits(simd::load_ints(lines + first / 32 * cache_line)) >> (first % 32);
    if (first % 32 + width > 32)
      bits |= Bits(simd::load_ints(lines + (first / 32 + 1) * cache_line)) << (32 - first % 32);
    return bits & (~0U >> (32 - width));
  }

  [[gnu::always_inline]] static Vec value_of(Bits field, Vec factor) {
    if constexpr (format.scale == Scale::f32) return simd::from_bits(field);
    if constexpr (format.scale == Scale::f16) return simd::from_low_halves(Ints(field));
    if constexpr (format.scale == Scale::exponent)
      return simd::from_bits(Ints(field) < 2 ? (field + 1) << 21 : (field - 1) << 23);
    if constexpr (format.scale == Scale::integer)
      return factor * simd::to_floats(Ints(field) - field_zero(format));
  }

  [[gnu::always_inline]] static void widen_fields(const std::byte* __restrict lines,
                                                  std::byte* __restrict out) {
    const Vec factors[] = {simd::from_low_halves(Ints(bits_at(lines, 0, 16))),
                           simd::from_low_halves(Ints(bits_at(lines, 16, 16)))};
#pragma GCC unroll 16
    for (int i = 0; i < groups; ++i) {
      const Vec scale = value_of(bits_at(lines, field_bit(format, 0, i), format.scale_bits), factors[0]);
      store_line(out + i * group.bytes(), group.scales_line(), scale);
      if constexpr (format.has_minimum) {
        const Vec minimum = value_of(bits_at(lines, field_bit(format, 1, i), format.scale_bits), factors[1]);
        store_line(out + i * group.bytes(), group.offsets_line(), scale * static_cast<float>(zero) - minimum);
      }
    }
  }

  /// Each code's value, counted from `zero`.
  [[gnu::always_inline]] static Ints values_of(Bits codes) {
    if constexpr (format.code == WeightFormat::Code::integer) {
      return Ints(codes);
    } else {
      static constexpr auto table = [] {
        simd::ByteTable bytes{};
        for (int i = 0; i < 16; ++i)
          bytes.at[i] = static_cast<std::uint8_t>(code_table(format.code)[i] + zero);
        return bytes;
      }();
      return simd::look_up(table, Ints(codes));
    }
  }

  [[gnu::always_inline]] static void widen_codes(const std::byte* __restrict lines,
                                                 std::byte* __restrict out) {
    simd::GroupSteps steps;
    simd::load_group<format.bits>(lines, steps);
#pragma GCC unroll 4
    for (int first = 0; first < group_steps; first += group.steps, out += group.bytes()) {
      Ints own_products{};
#pragma GCC unroll 4
      for (int step = 0; step < group.steps; step += 2) {
        Ints both[] = {values_of(steps[first + step]), values_of(steps[first + step + 1])};
        if (group.is_paired && step < 2 * plain_pairs(group.steps))
          simd::pair_codes(both, zero, own_products);
#pragma GCC unroll 2
        for (int i = 0; i < 2; ++i) {
          store_line(out, step + i, group.is_halved ? Bits(both[i]) >> 4 & 0x0f0f0f0fU : Bits(both[i]));
          if (group.is_halved) store_line(out, group.steps + step + i, both[i] & 0x0f0f0f0f);
        }
      }
      if (group.is_paired) store_line(out, group.starts_line(), -own_products);
    }
  }
};

template <std::size_t index>
constexpr Widening widening_of(bool pairs) {
  using Paired = Widener<index, simd::isa == Isa::avx512 && value_bits(plain_formats::all[index]) < 8>;
  using Unpaired = Widener<index, false>;
  return pairs ? Widening{Paired::group, Paired::widen} : Widening{Unpaired::group, Unpaired::widen};
}

}  // namespace

template <Isa isa>
Widening plain_widening(const WeightFormat& format, bool pairs) {
  return [&]<std::size_t... index>(std::index_sequence<index...>) {
    static constexpr Widening choices[][2] = {{widening_of<index>(false), widening_of<index>(true)}...};
    return choices[plain_formats::index_of(format)][pairs ? 1 : 0];
  }(std::make_index_sequence<plain_formats::all.size()>{});
}

template Widening plain_widening<simd::isa>(const WeightFormat&, bool);

}  // namespace pestle::blas
