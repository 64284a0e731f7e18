#include "blas/coded_weights.hpp"

#include <algorithm>
#include <cstring>

#include "blas/plain_weights.hpp"
#include "blas/weight_kernels.hpp"

namespace pestle::blas {

void decode_row(const CodedMatrix& matrix, std::int64_t row, float* out) {
  if (matrix.blocks) return decode_blocks(matrix, row, out);
  const auto [begin, end] = matrix.columns;
  for (std::int64_t group = begin / group_size; group * group_size < end; ++group) {
    const auto scale = load_unaligned<BFloat16>(matrix.scale_at(row, group));
    int codes[group_size] = {};
    for (int plane = 0; plane < matrix.coding.bits; ++plane) {
      const auto word = load_unaligned<std::uint64_t>(matrix.codes_at(row, group) + 8 * plane);
      for (int i = 0; i < group_size; ++i) codes[i] |= static_cast<int>(word >> i & 1) << plane;
    }
    float values[group_size];
    for (int i = 0; i < group_size; ++i)
      values[i] = static_cast<float>(codes[i] - zero_code(matrix.coding.bits)) * to_float(scale);
    hadamard(values);
    for (std::int64_t i = std::max(begin, group * group_size); i < std::min(end, (group + 1) * group_size);
         ++i) {
      const float mean = (scale.bits & centred_bit) != 0 ? load_unaligned<float>(matrix.means + 4 * i) : 0;
      out[i - begin] = values[i % group_size] * load_unaligned<float>(matrix.multipliers + 4 * i) + mean;
    }
  }
}

std::vector<float> header_of(const CodedMatrix& matrix) {
  const std::int64_t inputs = matrix.columns.size();
  const std::int64_t padded = round_up(inputs, group_size);
  std::vector<float> header(2 * padded);
  std::memcpy(header.data(), matrix.multipliers + 4 * matrix.columns.begin, 4 * inputs);
  std::memcpy(header.data() + padded, matrix.means + 4 * matrix.columns.begin, 4 * inputs);
  return header;
}

const CodedMatrix* repack_panel(const PackedLayout& layout, std::span<const CodedMatrix> parts,
                                std::int64_t panel, std::byte* out) {
  const Range rows = layout.rows_of(panel);
  CodedRows<const std::byte> places{};
  const CodedMatrix* part = parts.data();
  for (std::int64_t lane = 0, earlier = 0; lane < panel_width; ++lane) {
    const std::int64_t row = std::min(rows.begin + lane, rows.end - 1);
    for (; row - earlier >= part->rows; ++part) earlier += part->rows;
    places.codes[lane] = part->codes_at(row - earlier, part->columns.begin / group_size);
    places.scales[lane] = part->scale_at(row - earlier, part->columns.begin / group_size);
  }
  std::memset(out + scales_offset(layout.coding.bits, layout.groups() - 1), 0, 64);
  const bool is_sound = with_weight_kernels(
      [&](auto kernels) { return kernels.from_rows(places, layout.coding.bits, layout.groups(), out); });
  return is_sound ? nullptr : part;
}

void store_panel(const PackedLayout& layout, std::int64_t panel, const std::byte* packed, std::byte* codes,
                 std::byte* scales) {
  const Range rows = layout.rows_of(panel);
  CodedRows<std::byte> places{};
  for (std::int64_t lane = 0; lane < panel_width; ++lane) {
    // Lanes past the last output repeat it.
    const std::int64_t row = std::min(rows.begin + lane, rows.end - 1);
    places.codes[lane] = codes + row * layout.groups() * layout.coding.bits * 8;
    places.scales[lane] = scales + row * layout.groups() * 2;
  }
  with_weight_kernels(
      [&](auto kernels) { kernels.to_rows(packed, layout.coding.bits, layout.groups(), places); });
}

}  // namespace pestle::blas
