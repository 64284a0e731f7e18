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

/// A scale that BF16 can hold; 0 for a group of zeros.
Vec choose_scale(const Group& values, int bits) {
  const Vec peak = find_peak(values);
  Group unit;
  for (int i = 0; i < group_size; ++i) unit[i] = values[i] / peak;
  const Vec exact = peak * (bits == 8 ? least_scale(unit) : search_scale(unit, bits));
  const Vec scale = simd::from_bits((simd::to_bits(exact) + (bits == 8 ? 0xffff : 0x8000)) & 0xffff0000U);
  const Vec usable = simd::abs(peak) < 0x1p-100F ? Vec{} : scale;
  return simd::abs(peak) < __builtin_inff() ? usable : simd::broadcast(__builtin_nanf(""));
}

void store_codes(const Group& values, Vec scale, int bits, std::byte* out) {
  for (int chunk = 0; chunk < group_chunks; ++chunk) {
    Bits steps[chunk_steps] = {};
    for (int i = 0; i < 4 * chunk_steps; ++i) {
      const Vec value = simd::abs(scale) > 0 ? values[element_at(chunk, i / 4, i % 4)] / scale : Vec{};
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

}  // namespace

void quantize_panel(const PackedLayout& layout, std::span<const MatrixView> parts,
                    std::span<const float> header, std::int64_t panel, std::byte* out) {
  const PanelSource source(layout, parts, panel);
  const PackedMatrix balance{layout, reinterpret_cast<const std::byte*>(header.data())};
  std::memset(out, 0, layout.panel_bytes());
  for (int first_lane = 0; first_lane < panel_width; first_lane += simd::lanes) {
    for (std::int64_t group = 0; group < layout.groups(); ++group) {
      const std::int64_t first = group * group_size;
      Group values = {};
      with_float_type(layout.type, [&]<class Weight>(Weight) {
        for (std::int64_t input = first; input < std::min(first + group_size, layout.inputs); ++input) {
          // Lanes past the last output repeat it.
          const auto weight = [&](int lane) {
            return to_float(source.at<Weight>(std::min(first_lane + lane, source.lanes - 1), input));
          };
          values[input - first] = (Vec{weight(0), weight(1), weight(2), weight(3)} - balance.means()[input]) /
                                  (balance.multipliers()[input] * group_size);
        }
      });
      hadamard(values);
      const Vec scale = choose_scale(values, layout.bits);
      store_codes(values, scale, layout.bits, out + codes_offset(layout.bits, group) + 4 * first_lane);
      std::byte* scales = out + scales_offset(layout.bits, group) + 4 * first_lane;
      const Bits pairs = load_unaligned<Bits>(scales) | simd::to_bits(scale) >> (group % 2 == 0 ? 16 : 0);
      std::memcpy(scales, &pairs, sizeof pairs);
    }
  }
}

}  // namespace pestle::blas
