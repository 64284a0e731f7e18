#include "blas/simd/math.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {
namespace {

using simd::Vec;

constexpr int vecs = panel_width / simd::lanes;

/// Calls `action(index, row, column)` for each vector of a whole panel.
[[gnu::always_inline]] inline void for_vectors(int rows, const auto& action) {
  for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < vecs; ++v) action(row * vecs + v, row, v * simd::lanes);
  }
}

/// An ungated panel with all its columns, a step at a time, so that no loop has a choice to make. Fields are
/// read singly: a copy of the whole struct would wait for every store before it, the last panel's included.
void finish_whole(const PanelEpilogue& e) {
  const int rows = e.rows;
  Vec values[tile_rows * vecs];
  const auto sum = [sums = e.sums](int row, int column) {
    return simd::load(sums + row * tile_width + column);
  };
  if (const float* bias = e.bias) {
    for_vectors(
        rows, [&](int i, int row, int column) { values[i] = sum(row, column) + simd::load(bias + column); });
  } else {
    for_vectors(rows, [&](int i, int row, int column) { values[i] = sum(row, column); });
  }
  if (e.activation == Activation::gelu) {
    Vec scratch[tile_rows * vecs];
    simd::apply_gelu(values, scratch, rows * vecs);
  }
  const auto store = [out = e.out, stride = e.out_stride](int row, int column, Vec value) {
    simd::store(out + row * stride + column, value);
  };
  if (const float* residual = e.residual) {
    for_vectors(rows, [&, stride = e.residual_stride](int i, int row, int column) {
      store(row, column, values[i] + simd::load(residual + row * stride + column));
    });
  } else {
    for_vectors(rows, [&](int i, int row, int column) { store(row, column, values[i]); });
  }
}

}  // namespace

template <Isa isa>
void finish_panel(const PanelEpilogue& epilogue) {
  const bool is_simple = epilogue.activation == Activation::none || epilogue.activation == Activation::gelu;
  if (is_simple && epilogue.columns == panel_width && epilogue.values == nullptr)
    return finish_whole(epilogue);
  const PanelEpilogue e = epilogue;  // A copy, which the stores below cannot alias.
  for (int column = 0; column < e.columns; column += simd::lanes) {
    const int count = e.columns - column;
    const auto biased = [&](const float* sums, const float* bias) {
      const simd::Vec sum = simd::load(sums + column);
      return bias == nullptr ? sum : sum + simd::load_first(bias + column, count);
    };
    for (int row = 0; row < e.rows; ++row) {
      simd::Vec value = simd::activate(e.activation, biased(e.sums + row * tile_width, e.bias));
      if (e.values != nullptr) value *= biased(e.values + row * tile_width, e.value_bias);
      if (e.residual != nullptr)
        value += simd::load_first(e.residual + row * e.residual_stride + column, count);
      simd::store_first(e.out + row * e.out_stride + column, value, count);
    }
  }
}

template void finish_panel<simd::isa>(const PanelEpilogue&);

}  // namespace pestle::blas
