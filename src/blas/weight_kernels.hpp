// The kernels that make a quantized panel. Their bytes are the same on every instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/isa.hpp"
#include "blas/packing.hpp"

namespace pestle::blas {

/// One group of a panel's weights, in fp32.
struct alignas(64) GroupValues {
  float at[group_size][panel_width];
};

/// Each of a panel's outputs has `centred_bit` or 0.
struct alignas(64) Centring {
  std::uint32_t flags[panel_width];
};

/// What a group's weights take on of the errors of those after them, which have been rounded already.
struct GroupFeedback {
  /// The errors of later groups, as [group_size][tile_width].
  const float* carried = nullptr;
  /// Weight k takes on `shares[k * stride + j]` of the error of weight j > k of its own group. The
  /// diagonal says how much each one's own rounding counts.
  const float* shares = nullptr;
  std::int64_t stride = 0;
};

/// Where each of a panel's outputs has its first group in a `CodedMatrix`.
template <class Byte>
struct CodedRows {
  Byte* codes[panel_width];
  Byte* scales[panel_width];
};

template <Isa isa>
struct WeightKernels {
  /// Centres, balances and transforms all of a panel's weights, whose padding is zero. `header` has the
  /// multipliers and the means.
  static Centring transform(const PackedMatrix& header, GroupValues* values);

  /// Writes one group of a panel that started as zeros. With feedback, `values` become the errors.
  static void round(GroupValues& values, const Centring& centring, const GroupFeedback* feedback, int bits,
                    std::int64_t group, std::byte* panel);

  /// Rounds a panel's codes again, to fewer bits.
  static void narrow(const std::byte* wide, int wide_bits, std::int64_t groups, int bits, std::byte* panel);

  /// Returns false if a scale is not finite, if a row's scales disagree on its centring, or if 8-bit codes
  /// are beyond `max_weight_norm`.
  static bool from_rows(const CodedRows<const std::byte>& rows, int bits, std::int64_t groups,
                        std::byte* panel);
  static void to_rows(const std::byte* panel, int bits, std::int64_t groups,
                      const CodedRows<std::byte>& rows);
};

/// Calls `action(kernels)` with those of the processor's best instruction set.
decltype(auto) with_weight_kernels(const auto& action) {
  static const Isa best = supported_isas().back();
  return with_isa(best, [&]<Isa isa> { return action(WeightKernels<isa>{}); });
}

}  // namespace pestle::blas
