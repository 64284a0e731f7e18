// Weights rearranged so that vector lanes run over outputs.
//
// A matrix of outputs x inputs becomes panels [outputs / 16][inputs][16], at its stored width. BF16 panels
// are [inputs / 2][16][2] instead: each 32-bit lane then holds two inputs' weights, and a shift or a mask
// widens either. Quantized panels, as quantized_format.hpp has them, follow a header of each input's
// multiplier and mean. Those of plain_format.hpp have no header. An FP8 panel has, for each group, a line of
// scales and then [inputs / 4][16][4] codes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/integers.hpp"
#include "base/matrix_view.hpp"
#include "blas/plain_format.hpp"
#include "blas/quantized_format.hpp"

namespace pestle::blas {

inline constexpr int panel_width = 16;
inline constexpr std::int64_t fp8_group_bytes = panel_width * (sizeof(float) + fp8_format.group);
/// A panel's FP8 scales are larger by this, which makes up for leaving a code's exponent as it is in fp32.
inline constexpr float fp8_scale_factor = 0x1p120F;

struct PackedLayout {
  DType type = DType::f32;
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
  /// 2 for a gated product: the panels of `outputs` gates are followed by those of `outputs` values.
  int sections = 1;
  WeightFormat coding;

  /// Whether its products are of integers, which those of FP8 are not.
  constexpr bool quantized() const { return coding.rounds_inputs(); }
  constexpr std::int64_t groups() const { return ceil_div(inputs, group_size); }
  /// How many `InputGroup`s one row of a product's inputs needs.
  constexpr std::int64_t input_room() const { return groups() * (coding.is_plain() ? plain_input_room : 1); }
  constexpr std::int64_t section_panels() const { return ceil_div(outputs, panel_width); }
  constexpr std::int64_t panels() const { return sections * section_panels(); }
  /// A panel's rows of the matrix.
  constexpr Range rows_of(std::int64_t panel) const {
    const std::int64_t section_start = panel / section_panels() * outputs;
    const std::int64_t first = panel % section_panels() * panel_width;
    return {section_start + first, section_start + std::min(first + panel_width, outputs)};
  }
  constexpr PackedLayout coded_as(const WeightFormat& other) const {
    return {type, outputs, inputs, sections, other};
  }

  /// A panel can be entered at multiples of this many inputs.
  constexpr std::int64_t input_unit() const {
    return coding.is_plain() ? span_size : coding.is_fp8() ? coding.group : quantized() ? 2 * group_size : 2;
  }
  constexpr std::int64_t input_offset(std::int64_t input) const {
    if (coding.is_plain()) return input / span_size * span_bytes(coding);
    if (coding.is_fp8()) return input / coding.group * fp8_group_bytes;
    return quantized() ? scales_offset(coding.bits, input / group_size) : input * panel_width * size_of(type);
  }
  constexpr std::int64_t panel_bytes() const {
    if (coding.is_plain())
      return ceil_div(inputs, span_size) * fields_bytes(coding) + groups() * group_bytes(coding.bits);
    if (coding.is_fp8()) return ceil_div(inputs, coding.group) * fp8_group_bytes;
    return quantized() ? codes_offset(coding.bits, groups() - 1) + group_bytes(coding.bits)
                       : input_offset(round_up(inputs, 2));
  }
  constexpr std::int64_t header_bytes() const {
    return coding.is_rotated() ? 2 * groups() * group_size * sizeof(float) : 0;
  }
  constexpr std::int64_t bytes() const { return header_bytes() + panels() * panel_bytes(); }
};

struct PackedMatrix {
  PackedLayout layout;
  const std::byte* data = nullptr;

  const std::byte* panel(std::int64_t index) const {
    return data + layout.header_bytes() + index * layout.panel_bytes();
  }
  const float* multipliers() const { return reinterpret_cast<const float*>(data); }
  const float* means() const { return multipliers() + layout.groups() * group_size; }
};

/// The rows that one panel is made of. The matrix's rows are those of `parts` in turn, which have one type.
struct PanelSource {
  PanelSource(const PackedLayout& layout, std::span<const MatrixView> parts, std::int64_t panel);

  template <class Weight>
  Weight at(int lane, std::int64_t input) const {
    return load_unaligned<Weight>(rows[lane] + input * step_bytes[lane]);
  }

  int lanes = 0;
  const std::byte* rows[panel_width] = {};
  std::int64_t step_bytes[panel_width] = {};
};

/// Packs one panel at its stored width.
void pack_panel(const PackedLayout& layout, std::span<const MatrixView> parts, std::int64_t panel,
                std::byte* out);

/// One output's weights, widened or decoded: an embedding table needs no second copy.
void unpack_row(const PackedMatrix& matrix, std::int64_t row, float* out);

/// Whether the means were taken out of a quantized panel's lane.
inline bool is_centred(const std::byte* panel, int lane) {
  return (load_unaligned<std::uint32_t>(panel + 4 * lane) & centred_bit) != 0;
}

/// One group of a quantized panel's lane: its codes, less `zero_code`, and their scale.
BFloat16 read_group(const std::byte* panel, int bits, std::int64_t group, int lane, int (&codes)[group_size]);

/// One group of a quantized panel's lane, scaled but still transformed.
void decode_group(const std::byte* panel, int bits, std::int64_t group, int lane, float (&out)[group_size]);

}  // namespace pestle::blas
