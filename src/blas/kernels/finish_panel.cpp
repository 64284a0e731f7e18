#include "blas/simd/math.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {

template <Isa isa>
void finish_panel(const PanelEpilogue& epilogue) {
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
