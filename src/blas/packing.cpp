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

template <class Action>
void with_weight_type(DType type, const Action& action) {
  if (type == DType::f16) return action(Half{});
  if (type == DType::bf16) return action(BFloat16{});
  return action(float{});
}

struct SourceRow {
  const std::byte* data = nullptr;
  std::int64_t step_bytes = 0;
};

SourceRow find_row(std::span<const MatrixView> parts, std::int64_t row) {
  const MatrixView* part = parts.data();
  for (; row >= part->rows; ++part) row -= part->rows;
  return {part->address(row, 0), part->column_stride * static_cast<std::int64_t>(size_of(part->type))};
}

}  // namespace

void pack_panel(const PackedLayout& layout, std::span<const MatrixView> parts, std::int64_t panel,
                std::byte* out) {
  const std::int64_t section = panel / layout.section_panels();
  const std::int64_t first = panel % layout.section_panels() * panel_width;
  const std::int64_t lanes = std::min<std::int64_t>(panel_width, layout.outputs - first);
  SourceRow rows[panel_width];
  for (int lane = 0; lane < lanes; ++lane)
    rows[lane] = find_row(parts, section * layout.outputs + first + lane);
  std::memset(out, 0, layout.panel_bytes());
  with_weight_type(layout.type, [&, inputs = layout.inputs]<class Weight>(Weight) {
    auto* packed = reinterpret_cast<Weight*>(out);
    for (std::int64_t input = 0; input < inputs; ++input) {
      for (int lane = 0; lane < lanes; ++lane) {
        packed[index_in_panel<Weight>(input, lane)] =
            load_unaligned<Weight>(rows[lane].data + input * rows[lane].step_bytes);
      }
    }
  });
}

void unpack_row(const PackedMatrix& matrix, std::int64_t row, float* out) {
  const std::byte* panel = matrix.data + row / panel_width * matrix.layout.panel_bytes();
  with_weight_type(matrix.layout.type, [&]<class Weight>(Weight) {
    const auto* packed = reinterpret_cast<const Weight*>(panel);
    for (std::int64_t input = 0; input < matrix.layout.inputs; ++input) {
      out[input] = to_float(packed[index_in_panel<Weight>(input, row % panel_width)]);
    }
  });
}

}  // namespace pestle::blas
