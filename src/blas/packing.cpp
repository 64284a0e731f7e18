#include "blas/packing.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace pestle::blas {
namespace {

template <class Weight>
constexpr std::int64_t index_in_panel(std::int64_t input, std::int64_t lane) {
  if constexpr (std::is_same_v<Weight, BFloat16>) return (input / 2 * panel_width + lane) * 2 + input % 2;
  return input * panel_width + lane;
}

/// The four codes of one step, from the first of a chunk's lines.
std::uint32_t step_codes(const std::byte* lines, int bits, int step) {
  const auto line = [&](int index) { return load_unaligned<std::uint32_t>(lines + 64 * index); };
  if (bits == 8) return line(step);
  if (bits == 4) return line(step / 2) >> (step % 2 * 4) & 0x0f0f0f0fU;
  if (step < 3) return line(step) & 0x3f3f3f3fU;
  return (line(0) >> 6 & 0x03030303U) | (line(1) >> 4 & 0x0c0c0c0cU) | (line(2) >> 2 & 0x30303030U);
}

void decode_row(const PackedMatrix& matrix, const std::byte* panel, int lane, float* out) {
  const std::int64_t inputs = matrix.layout.inputs;
  const float* const multipliers = matrix.multipliers();
  const float* const means = is_centred(panel, lane) ? matrix.means() : nullptr;
  for (std::int64_t first = 0; first < inputs; first += group_size) {
    float values[group_size];
    decode_group(panel, matrix.layout.bits, first / group_size, lane, values);
    hadamard(values);
    for (std::int64_t i = first; i < std::min(first + group_size, inputs); ++i)
      out[i] = values[i - first] * multipliers[i] + (means != nullptr ? means[i] : 0);
  }
}

}  // namespace

PanelSource::PanelSource(const PackedLayout& layout, std::span<const MatrixView> parts, std::int64_t panel) {
  const std::int64_t section = panel / layout.section_panels();
  const std::int64_t first = panel % layout.section_panels() * panel_width;
  lanes = static_cast<int>(std::min<std::int64_t>(panel_width, layout.outputs - first));
  const MatrixView* part = parts.data();
  std::int64_t row = section * layout.outputs + first;
  for (int lane = 0; lane < lanes; ++lane, ++row) {
    for (; row >= part->rows; ++part) row -= part->rows;
    rows[lane] = part->address(row, 0);
    step_bytes[lane] = part->column_stride * static_cast<std::int64_t>(size_of(part->type));
  }
}

void pack_panel(const PackedLayout& layout, std::span<const MatrixView> parts, std::int64_t panel,
                std::byte* out) {
  const PanelSource source(layout, parts, panel);
  std::memset(out, 0, layout.panel_bytes());
  with_float_type(layout.type, [&, inputs = layout.inputs, lanes = source.lanes]<class Weight>(Weight) {
    auto* packed = reinterpret_cast<Weight*>(out);
    for (std::int64_t input = 0; input < inputs; ++input) {
      for (int lane = 0; lane < lanes; ++lane)
        packed[index_in_panel<Weight>(input, lane)] = source.at<Weight>(lane, input);
    }
  });
}

void unpack_row(const PackedMatrix& matrix, std::int64_t row, float* out) {
  const std::byte* panel = matrix.panel(row / panel_width);
  const auto lane = static_cast<int>(row % panel_width);
  if (matrix.layout.quantized()) return decode_row(matrix, panel, lane, out);
  with_float_type(matrix.layout.type, [&]<class Weight>(Weight) {
    const auto* packed = reinterpret_cast<const Weight*>(panel);
    for (std::int64_t input = 0; input < matrix.layout.inputs; ++input)
      out[input] = to_float(packed[index_in_panel<Weight>(input, lane)]);
  });
}

BFloat16 read_group(const std::byte* panel, int bits, std::int64_t group, int lane,
                    int (&codes)[group_size]) {
  for (int chunk = 0; chunk < group_chunks; ++chunk) {
    const std::byte* lines = panel + codes_offset(bits, group) + 64 * chunk * chunk_lines(bits) + 4 * lane;
    for (int step = 0; step < chunk_steps; ++step) {
      const std::uint32_t four = step_codes(lines, bits, step);
      for (int byte = 0; byte < 4; ++byte)
        codes[element_at(chunk, step, byte)] = static_cast<int>(four >> (8 * byte) & 0xff) - zero_code(bits);
    }
  }
  return load_unaligned<BFloat16>(panel + scales_offset(bits, group) + 4 * lane + group % 2 * 2);
}

void decode_group(const std::byte* panel, int bits, std::int64_t group, int lane, float (&out)[group_size]) {
  int codes[group_size];
  const float scale = to_float(read_group(panel, bits, group, lane, codes));
  for (int i = 0; i < group_size; ++i) out[i] = static_cast<float>(codes[i]) * scale;
}

}  // namespace pestle::blas
