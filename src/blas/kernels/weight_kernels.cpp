// Vector lanes run over outputs here too, and nothing is fused, so the number of lanes changes no bit.
#include "blas/weight_kernels.hpp"

#include <cstring>

#include "blas/kernels/codes.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {
namespace {

using simd::Bits;
using simd::each_byte;
using simd::GroupSteps;
using simd::Ints;
using simd::Vec;
using Group = Vec[group_size];

constexpr float least_usable_scale = 0x1p-100F;

/// Which of a group's steps has its element number `i`, in byte i / 16.
constexpr int step_of(int i) { return i % 4 * chunk_steps + i / 4 % 4; }
static_assert(step_of(element_at(1, 2, 3)) == chunk_steps + 2);

Bits load_words(const void* from) { return Bits(simd::load_ints(from)); }
void store_words(void* to, Bits words) { std::memcpy(to, &words, sizeof words); }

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

/// The largest squared norm of 8 values that meet in one 16-bit sum.
Vec largest_square(const Group& values) {
  Vec largest{};
  for (int subset = 0; subset < 2 * group_chunks; ++subset) {
    Vec square{};
    for (int i = 0; i < 2 * chunk_steps; ++i) {
      const Vec value = values[element_at(subset / 2, i / 2, subset % 2 * 2 + i % 2)];
      square += value * value;
    }
    largest = simd::max(largest, square);
  }
  return largest;
}

/// The least scale that keeps 8-bit codes within their range and `max_weight_norm`, for values up to 1.
Vec least_scale(const Group& values) {
  return simd::max(simd::sqrt(largest_square(values)) / max_weight_norm, simd::broadcast(1.0F / 127));
}

/// The scale with the least squared error, for values whose peak is 1. The peak goes to the negative side,
/// which has one more code, and it often pays to clip it.
Vec search_scale(const Group& values, int bits) {
  Vec best_scale{};
  Vec best_fit{};
  for (int trial = 0; trial < (bits < 6 ? 12 : 6); ++trial) {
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

/// A scale near `exact` that BF16 can hold, with `flags` in its lowest bit. It is all but zero if `exact` is.
Vec storable(Vec exact, int bits, Bits flags) {
  // The flag makes the steps between scales coarser. A scale for 8 bits must not shrink.
  constexpr std::uint32_t dropped = centred_bit << 16 | 0xffff;
  const Bits rounded =
      (simd::to_bits(exact) - (flags << 16) + (bits == 8 ? dropped : dropped / 2)) & ~dropped;
  return simd::from_bits((simd::abs(exact) >= least_usable_scale ? rounded : Bits{}) | flags << 16);
}

/// NaN for a group that is not finite.
Vec choose_scale(const Group& values, int bits, Bits flags) {
  const Vec peak = find_peak(values);
  Group unit;
  for (int i = 0; i < group_size; ++i) unit[i] = values[i] / peak;
  const Vec scale = storable(peak * (bits == 8 ? least_scale(unit) : search_scale(unit, bits)), bits, flags);
  return simd::abs(peak) < __builtin_inff() ? scale : simd::broadcast(__builtin_nanf(""));
}

Vec code_for(Vec value, Vec scale, int bits) {
  return nearest_code(simd::abs(scale) >= least_usable_scale ? value / scale : Vec{}, bits);
}

/// One group of a vector's lanes of a panel.
template <class Byte>
struct LaneGroup {
  Byte* lanes;
  int bits;
  std::int64_t group;

  /// BF16's bits, in the low half.
  Bits scale_bits() const {
    return load_words(lanes + scales_offset(bits, group)) >> (group % 2 * 16) & 0xffffU;
  }

  void load(GroupSteps& steps) const {
    with_code_width(bits,
                    [&]<int width> { simd::load_group<width>(lanes + codes_offset(width, group), steps); });
  }

  /// The other scale of its pair is kept.
  void store(const GroupSteps& steps, Bits scale) const {
    with_code_width(bits,
                    [&]<int width> { simd::store_group<width>(steps, lanes + codes_offset(width, group)); });
    Byte* const pairs = lanes + scales_offset(bits, group);
    const int shift = group % 2 * 16;
    store_words(pairs, (load_words(pairs) & ~(0xffffU << shift)) | scale << shift);
  }

  void store(const Group& codes, Vec scale) const {
    GroupSteps steps = {};
    for (int i = 0; i < group_size; ++i)
      steps[step_of(i)] |= (Bits(__builtin_convertvector(codes[i], Ints)) + zero_code(bits)) << (i / 16 * 8);
    store(steps, simd::to_bits(scale) >> 16);
  }

  void store_nearest(Group& values, Bits flags) const {
    const Vec scale = choose_scale(values, bits, flags);
    for (Vec& value : values) value = code_for(value, scale, bits);
    store(values, scale);
  }
};

void signed_codes(const GroupSteps& steps, int bits, Group& codes) {
  for (int i = 0; i < group_size; ++i)
    codes[i] = simd::to_floats(Ints(steps[step_of(i)] >> (i / 16 * 8) & 0xffU) - zero_code(bits));
}

/// Rounds from the last weight to the first, each with its share of the errors so far. `targets` become the
/// codes. Returns what that adds to the product's squared error, in units of `unit` squared.
Vec round_in_turn(const Group& values, Group& targets, Vec scale, Vec unit, int bits,
                  const GroupFeedback& feedback) {
  const Vec inverse = simd::abs(scale) >= least_usable_scale ? 1 / scale : Vec{};
  const Vec per_unit = 1 / unit;
  Vec loss{};
  for (int j = group_size - 1; j >= 0; --j) {
    const Vec code = nearest_code(targets[j] * inverse, bits);
    const Vec missed = (targets[j] - code * scale) * per_unit;
    loss += missed * missed * feedback.shares[j * feedback.stride + j];
    targets[j] = code;
    const Vec error = values[j] - code * scale;
    for (int k = 0; k < j; ++k) targets[k] += error * feedback.shares[k * feedback.stride + j];
  }
  return loss;
}

/// Feedback moves the weights as they are rounded, so the only way to judge a scale is to try it.
void store_with_feedback(const LaneGroup<std::byte>& place, Group& values, Bits flags,
                         const GroupFeedback& feedback, int lane) {
  constexpr int trials_each_way = 7;
  constexpr float trial_step = 0.02F;
  Group targets;
  const auto aim = [&] {
    for (int i = 0; i < group_size; ++i)
      targets[i] = values[i] + simd::load(feedback.carried + i * tile_width + lane);
  };
  aim();
  const Vec usual = choose_scale(targets, place.bits, flags);
  Vec best = usual;
  Vec least = simd::broadcast(__builtin_inff());
  for (int trial = -trials_each_way; trial <= trials_each_way; ++trial, aim()) {
    const Vec scale = storable(usual * (1 + trial_step * static_cast<float>(trial)), place.bits, flags);
    const Vec loss = round_in_turn(values, targets, scale, usual, place.bits, feedback);
    best = loss < least ? scale : best;
    least = loss < least ? loss : least;
  }
  round_in_turn(values, targets, best, usual, place.bits, feedback);
  for (int i = 0; i < group_size; ++i) values[i] -= targets[i] * best;
  place.store(targets, best);
}

/// A group's bit planes for a whole panel, as [plane][half][lane]. Half 0 has elements 0 to 31.
struct alignas(64) Planes {
  std::uint32_t at[8][2][panel_width];
};

/// Swaps the middle two bytes of each word.
Bits swap_middle(Bits word) { return (word & 0xff0000ffU) | (word >> 8 & 0xff00U) | (word << 8 & 0xff0000U); }

/// Swaps the first word's upper half with the second's lower half.
void swap_halves(Bits (&words)[2]) {
  const Bits first = words[0];
  words[0] = (first & 0xffffU) | words[1] << 16;
  words[1] = first >> 16 | (words[1] & 0xffff0000U);
}

void steps_from(const Planes& planes, int bits, int lane, GroupSteps& steps) {
  for (Bits& step : steps) step = Bits{};
  for (int plane = bits - 1; plane >= 0; --plane) {
    Bits words[2] = {swap_middle(load_words(&planes.at[plane][0][lane])),
                     swap_middle(load_words(&planes.at[plane][1][lane]))};
    swap_halves(words);
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) steps[step_of(i)] += steps[step_of(i)] + (words[i / 8] >> i % 8 & each_byte);
  }
}

void planes_from(const GroupSteps& steps, int bits, int lane, Planes& planes) {
  for (int plane = 0; plane < bits; ++plane) {
    Bits words[2] = {};
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) words[i / 8] |= (steps[step_of(i)] >> plane & each_byte) << i % 8;
    swap_halves(words);
    for (int half = 0; half < 2; ++half) store_words(&planes.at[plane][half][lane], swap_middle(words[half]));
  }
}

}  // namespace

template <Isa isa>
Centring WeightKernels<isa>::transform(const PackedMatrix& header, GroupValues* values) {
  const std::int64_t inputs = header.layout.inputs;
  const float* const multipliers = header.multipliers();
  const float* const means = header.means();
  Centring centring;
  for (int lane = 0; lane < panel_width; lane += simd::lanes) {
    const auto place = [&](std::int64_t input) {
      return &values[input / group_size].at[input % group_size][lane];
    };
    Vec gain{};  // By how much centring lowers the squared norm.
    for (std::int64_t i = 0; i < inputs; ++i)
      gain += (2 * simd::load(place(i)) - means[i]) * (means[i] / (multipliers[i] * multipliers[i]));
    const auto centred = gain > 0;
    store_words(centring.flags + lane, Bits(centred) & centred_bit);

    for (std::int64_t first = 0; first < inputs; first += group_size) {
      Group group = {};
      for (std::int64_t i = first; i < first + group_size && i < inputs; ++i) {
        const Vec mean = centred ? simd::broadcast(means[i]) : Vec{};
        group[i - first] = (simd::load(place(i)) - mean) / (multipliers[i] * group_size);
      }
      hadamard(group);
      for (int i = 0; i < group_size; ++i) simd::store(place(first + i), group[i]);
    }
  }
  return centring;
}

template <Isa isa>
// NOLINTNEXTLINE(readability-non-const-parameter): it is written through `place`.
void WeightKernels<isa>::round(GroupValues& values, const Centring& centring, const GroupFeedback* feedback,
                               int bits, std::int64_t group, std::byte* panel) {
  for (int lane = 0; lane < panel_width; lane += simd::lanes) {
    const LaneGroup<std::byte> place{panel + 4 * lane, bits, group};
    Group own;
    for (int i = 0; i < group_size; ++i) own[i] = simd::load(&values.at[i][lane]);
    if (feedback == nullptr) {
      place.store_nearest(own, load_words(centring.flags + lane));
      continue;
    }
    store_with_feedback(place, own, load_words(centring.flags + lane), *feedback, lane);
    for (int i = 0; i < group_size; ++i) simd::store(&values.at[i][lane], own[i]);
  }
}

template <Isa isa>
void WeightKernels<isa>::narrow(const std::byte* wide, int wide_bits, std::int64_t groups, int bits,
                                std::byte* panel) {
  for (std::int64_t group = 0; group < groups; ++group) {
    for (int lane = 0; lane < panel_width; lane += simd::lanes) {
      const LaneGroup<const std::byte> from{wide + 4 * lane, wide_bits, group};
      GroupSteps steps;
      from.load(steps);
      Group values;
      signed_codes(steps, wide_bits, values);
      for (Vec& value : values) value *= simd::from_bits(from.scale_bits() << 16);
      LaneGroup<std::byte>{panel + 4 * lane, bits, group}.store_nearest(values,
                                                                        from.scale_bits() & centred_bit);
    }
  }
}

template <Isa isa>
bool WeightKernels<isa>::from_rows(const CodedRows<const std::byte>& rows, int bits, std::int64_t groups,
                                   std::byte* panel) {
  constexpr float most_square = (max_weight_norm + rounding_norm) * (max_weight_norm + rounding_norm);
  Bits faults{};
  for (std::int64_t group = 0; group < groups; ++group) {
    Planes planes;
    alignas(64) std::uint32_t scales[panel_width];
    for (int lane = 0; lane < panel_width; ++lane) {
      scales[lane] = load_unaligned<std::uint16_t>(rows.scales[lane] + 2 * group);
      const std::byte* const words = rows.codes[lane] + group * bits * 8;
      for (int i = 0; i < 2 * bits; ++i)
        planes.at[i / 2][i % 2][lane] = load_unaligned<std::uint32_t>(words + 4 * i);
    }
    for (int lane = 0; lane < panel_width; lane += simd::lanes) {
      GroupSteps steps;
      steps_from(planes, bits, lane, steps);
      const Bits scale = load_words(scales + lane);
      LaneGroup<std::byte>{panel + 4 * lane, bits, group}.store(steps, scale);
      faults |= Bits((scale & 0x7f80U) == 0x7f80U) | ((scale ^ load_words(panel + 4 * lane)) & centred_bit);
      if (bits < 8) continue;
      Group codes;
      signed_codes(steps, bits, codes);
      faults |= Bits(largest_square(codes) > most_square);
    }
  }
  for (int lane = 1; lane < simd::lanes; ++lane) faults[0] |= faults[lane];
  return faults[0] == 0;
}

template <Isa isa>
void WeightKernels<isa>::to_rows(const std::byte* panel, int bits, std::int64_t groups,
                                 const CodedRows<std::byte>& rows) {
  for (std::int64_t group = 0; group < groups; ++group) {
    Planes planes;
    for (int lane = 0; lane < panel_width; lane += simd::lanes) {
      GroupSteps steps;
      LaneGroup<const std::byte>{panel + 4 * lane, bits, group}.load(steps);
      planes_from(steps, bits, lane, planes);
    }
    for (int lane = 0; lane < panel_width; ++lane) {
      std::memcpy(rows.scales[lane] + 2 * group,
                  panel + scales_offset(bits, group) + 4 * lane + group % 2 * 2, 2);
      std::byte* const words = rows.codes[lane] + group * bits * 8;
      for (int i = 0; i < 2 * bits; ++i) std::memcpy(words + 4 * i, &planes.at[i / 2][i % 2][lane], 4);
    }
  }
}

template struct WeightKernels<simd::isa>;

}  // namespace pestle::blas
