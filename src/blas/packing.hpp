// Weights rearranged so that vector lanes run over outputs.
//
// A matrix of outputs x inputs becomes panels [outputs / 16][inputs][16], at its stored width. BF16 panels
// are [inputs / 2][16][2] instead: each 32-bit lane then holds two inputs' weights, and a shift or a mask
// widens either.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/integers.hpp"
#include "base/matrix_view.hpp"

namespace pestle::blas {

inline constexpr int panel_width = 16;

struct PackedLayout {
  DType type = DType::f32;
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
  /// 2 for a gated product: the panels of `outputs` gates are followed by those of `outputs` values.
  int sections = 1;

  constexpr std::int64_t section_panels() const { return ceil_div(outputs, panel_width); }
  constexpr std::int64_t panels() const { return sections * section_panels(); }
  /// Where an even-numbered input starts inside a panel.
  constexpr std::int64_t input_offset(std::int64_t input) const {
    return input * panel_width * size_of(type);
  }
  constexpr std::int64_t panel_bytes() const { return input_offset(round_up(inputs, 2)); }
  constexpr std::int64_t bytes() const { return panels() * panel_bytes(); }
};

struct PackedMatrix {
  PackedLayout layout;
  const std::byte* data = nullptr;
};

/// Packs one panel of the matrix whose rows are those of `parts` in turn. The parts have the layout's type.
void pack_panel(const PackedLayout& layout, std::span<const MatrixView> parts, std::int64_t panel,
                std::byte* out);

/// One output's weights, widened: an embedding table needs no second copy.
void unpack_row(const PackedMatrix& matrix, std::int64_t row, float* out);

}  // namespace pestle::blas
