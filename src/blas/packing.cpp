#include "blas/packing.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "blas/plain_weights.hpp"

namespace pestle::blas {
namespace {

template <class Weight>
constexpr std::int64_t index_in_panel(std::int64_t input, std::int64_t lane) {
  if constexpr (std::is_same_v<Weight, BFloat16>) return (input / 2 * panel_width + lane) * 2 + input % 2;
  return input * panel_width + lane;
}

/// The four codes of one of a group's steps, from a lane's place in the group's first line.
template <int bits>
std::uint32_t step_codes(const std::byte* lines, int step) {
  lines += step / unit_steps(bits) * unit_bytes(bits);
  std::uint32_t codes = 0;
  for (int from = 0; from < bits;) {
    const CodeField field = field_of(bits, step % unit_steps(bits), from);
    const std::uint32_t mask = 0x01010101U * ((1U << field.width) - 1);
    codes |= (load_unaligned<std::uint32_t>(lines + 64 * field.line) >> field.shift & mask) << from;
    from += field.width;
  }
  return codes;
}

void decode_lane(const PackedMatrix& matrix, const std::byte* panel, int lane, float* out) {
  const std::int64_t inputs = matrix.layout.inputs;
  const float* const multipliers = matrix.multipliers();
  const float* const means = is_centred(panel, lane) ? matrix.means() : nullptr;
  for (std::int64_t first = 0; first < inputs; first += group_size) {
    float values[group_size];
    decode_group(panel, matrix.layout.coding.bits, first / group_size, lane, values);
    hadamard(values);
    for (std::int64_t i = first; i < std::min(first + group_size, inputs); ++i)
      out[i] = values[i - first] * multipliers[i] + (means != nullptr ? means[i] : 0);
  }
}

}  // namespace

PanelSource::PanelSource(const PackedLayout& layout, std::span<const MatrixView> parts, std::int64_t panel) {
  lanes = static_cast<int>(layout.rows_of(panel).size());
  const MatrixView* part = parts.data();
  std::int64_t row = layout.rows_of(panel).begin;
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
  if (matrix.layout.coding.is_plain()) return decode_plain_lane(matrix.layout, panel, lane, out);
  if (matrix.layout.coding.is_fp8()) return decode_fp8_lane(matrix.layout, panel, lane, out);
  if (matrix.layout.quantized()) return decode_lane(matrix, panel, lane, out);
  with_float_type(matrix.layout.type, [&]<class Weight>(Weight) {
    const auto* packed = reinterpret_cast<const Weight*>(panel);
    for (std::int64_t input = 0; input < matrix.layout.inputs; ++input)
      out[input] = to_float(packed[index_in_panel<Weight>(input, lane)]);
  });
}

BFloat16 read_group(const std::byte* panel, int bits, std::int64_t group, int lane,
                    int (&codes)[group_size]) {
  with_code_width(bits, [&]<int width> {
#pragma GCC unroll 16
    for (int step = 0; step < group_steps; ++step) {
      const std::uint32_t four = step_codes<width>(panel + codes_offset(width, group) + 4 * lane, step);
      for (int byte = 0; byte < 4; ++byte) {
        codes[element_at(step / chunk_steps, step % chunk_steps, byte)] =
            static_cast<int>(four >> (8 * byte) & 0xff) - zero_code(width);
      }
    }
  });
  return load_unaligned<BFloat16>(panel + scales_offset(bits, group) + 4 * lane + group % 2 * 2);
}

void decode_group(const std::byte* panel, int bits, std::int64_t group, int lane, float (&out)[group_size]) {
  int codes[group_size];
  const float scale = to_float(read_group(panel, bits, group, lane, codes));
  for (int i = 0; i < group_size; ++i) out[i] = static_cast<float>(codes[i]) * scale;
}

}  // namespace pestle::blas
