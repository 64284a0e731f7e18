// Vector lanes run over outputs here too, in the portable vectors: this happens once for each checkpoint.
#include "blas/quantize_weights.hpp"

#include <algorithm>
#include <cstring>

#include "blas/simd/vec.hpp"

namespace pestle::blas {
namespace {

using simd::Bits;
using simd::Vec;
using Group = Vec[group_size];

constexpr float least_usable_scale = 0x1p-100F;

Vec nearest_code(Vec value, int bits) {
  const auto zero = static_cast<float>(zero_code(bits));
  return simd::round(simd::min(simd::max(value, simd::broadcast(-zero)), simd::broadcast(zero - 1)));
}

/// The value of greatest magnitude, with its sign.
Vec find_peak(const Group& values) {
  Vec low{};
  Vec high{};
  for (const Vec& value : values) {
    low = simd::min(value, low);
    high = simd::max(value, high);
  }
  return high >= -low ? high : low;
}

/// The least scale that keeps 8-bit codes within their range and `max_weight_norm`, for values up to 1.
Vec least_scale(const Group& values) {
  Vec largest{};
  for (int subset = 0; subset < 2 * group_chunks; ++subset) {
    Vec square{};
    for (int i = 0; i < 2 * chunk_steps; ++i) {
      const Vec value = values[element_at(subset / 2, i / 2, subset % 2 * 2 + i % 2)];
      square += value * value;
    }
    largest = simd::max(largest, square);
  }
  return simd::max(simd::sqrt(largest) / max_weight_norm, simd::broadcast(1.0F / 127));
}

/// The scale with the least squared error, for values whose peak is 1. The peak goes to the negative side,
/// which has one more code, and it often pays to clip it.
Vec search_scale(const Group& values, int bits) {
  Vec best_scale{};
  Vec best_fit{};
  for (int trial = 0; trial < (bits == 4 ? 12 : 6); ++trial) {
    const float peak_code = 1 - static_cast<float>(zero_code(bits)) - 0.25F * static_cast<float>(trial + 1);
    Vec product{};
    Vec square{};
    for (const Vec& value : values) {
      const Vec code = nearest_code(value * peak_code, bits);
      product += code * value;
      square += code * code;
    }
    const Vec scale = product / square;
    const auto better = scale * product > best_fit;
    best_fit = better ? scale * product : best_fit;
    best_scale = better ? scale : best_scale;
  }
  return best_scale;
}

/// A scale that BF16 can hold, with `flags` in the bits of `flag_mask`. For a group of zeros it is all but
/// zero, and NaN for one that is not finite.
Vec choose_scale(const Group& values, int bits, std::uint32_t flag_mask, Bits flags) {
  const Vec peak = find_peak(values);
  Group unit;
  for (int i = 0; i < group_size; ++i) unit[i] = values[i] / peak;
  const Vec exact = peak * (bits == 8 ? least_scale(unit) : search_scale(unit, bits));
  // The flags make the steps between scales coarser. A scale for 8 bits must not shrink.
  const std::uint32_t dropped = flag_mask << 16 | 0xffff;
  const Bits rounded = (simd::to_bits(exact) + (bits == 8 ? dropped : dropped / 2)) & ~dropped;
  const Vec usable = simd::abs(exact) >= least_usable_scale ? simd::from_bits(rounded) : Vec{};
  const Vec scale = simd::abs(peak) < __builtin_inff() ? usable : simd::broadcast(__builtin_nanf(""));
  return simd::from_bits(simd::to_bits(scale) | (flags & flag_mask) << 16);
}

void store_codes(const Group& values, Vec scale, int bits, std::byte* out) {
  for (int chunk = 0; chunk < group_chunks; ++chunk) {
    Bits steps[chunk_steps] = {};
    for (int i = 0; i < 4 * chunk_steps; ++i) {
      const Vec value =
          simd::abs(scale) >= least_usable_scale ? values[element_at(chunk, i / 4, i % 4)] / scale : Vec{};
      const Bits code =
          Bits(__builtin_convertvector(nearest_code(value, bits), simd::Ints)) + zero_code(bits);
      steps[i / 4] |= code << (i % 4 * 8);
    }
    for (int line = 0; line < chunk_lines(bits); ++line, out += 64) {
      Bits word = steps[line];
      if (bits == 4) word = steps[2 * line] | steps[2 * line + 1] << 4;
      if (bits == 6) word |= steps[3] << (6 - 2 * line) & 0xc0c0c0c0U;
      std::memcpy(out, &word, sizeof word);
    }
  }
}

/// Quantizes as many of a panel's rows as a vector has lanes. Lanes past the last output repeat it.
template <class Weight>
void quantize_lanes(const PanelSource& source, const PackedMatrix& balance, int first_lane, std::byte* out) {
  const PackedLayout& layout = balance.layout;
  const auto weights = [&](std::int64_t input) {
    const auto at = [&](int lane) {
      return to_float(source.at<Weight>(std::min(first_lane + lane, source.lanes - 1), input));
    };
    return Vec{at(0), at(1), at(2), at(3)};
  };
  Vec gain{};  // By how much centring lowers the squared norm.
  for (std::int64_t input = 0; input < layout.inputs; ++input) {
    const float mean = balance.means()[input];
    gain +=
        (2 * weights(input) - mean) * (mean / (balance.multipliers()[input] * balance.multipliers()[input]));
  }
  const auto centred = gain > 0;

  for (std::int64_t group = 0; group < layout.groups(); ++group) {
    const std::int64_t first = group * group_size;
    Group values = {};
    for (std::int64_t input = first; input < std::min(first + group_size, layout.inputs); ++input) {
      const Vec mean = centred ? simd::broadcast(balance.means()[input]) : Vec{};
      values[input - first] = (weights(input) - mean) / (balance.multipliers()[input] * group_size);
    }
    hadamard(values);
    const Vec scale = choose_scale(values, layout.bits, group == 0 ? centred_bit : 0, Bits(centred));
    store_codes(values, scale, layout.bits, out + codes_offset(layout.bits, group));
    std::byte* scales = out + scales_offset(layout.bits, group);
    const Bits pairs = load_unaligned<Bits>(scales) | simd::to_bits(scale) >> (group % 2 == 0 ? 16 : 0);
    std::memcpy(scales, &pairs, sizeof pairs);
  }
}

}  // namespace

void quantize_panel(const PackedLayout& layout, std::span<const MatrixView> parts,
                    std::span<const float> header, std::int64_t panel, std::byte* out) {
  const PanelSource source(layout, parts, panel);
  const PackedMatrix balance{layout, reinterpret_cast<const std::byte*>(header.data())};
  std::memset(out, 0, layout.panel_bytes());
  with_float_type(layout.type, [&]<class Weight>(Weight) {
    for (int lane = 0; lane < panel_width; lane += simd::lanes)
      quantize_lanes<Weight>(source, balance, lane, out + 4 * lane);
  });
}

}  // namespace pestle::blas
