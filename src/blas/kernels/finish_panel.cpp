#include "blas/simd/math.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {
namespace {

using simd::Vec;

constexpr int vecs = panel_width / simd::lanes;

/// Whole rows of a panel from `first` on, `rows` at a time and then fewer. They stay in registers and take
/// each step together, so that the steps' long chains overlap. Fields are read singly: a copy of the whole
/// struct would wait for every store before it.
template <int rows>
[[gnu::always_inline]] inline void finish_rows(const PanelEpilogue& e, int first) {
  for (; first + rows <= e.rows; first += rows) {
    const auto for_vectors = [first](const auto& action) __attribute__((always_inline)) {
#pragma GCC unroll 16
      for (int i = 0; i < rows * vecs; ++i) action(i, first + i / vecs, i % vecs * simd::lanes);
    };
    const auto load_biased = [&](Vec* to, const float* sums,
                                 const float* bias) __attribute__((always_inline)) {
      for_vectors([&](int i, int row, int column) { to[i] = simd::load(sums + row * tile_width + column); });
      if (bias != nullptr) for_vectors([&](int i, int, int column) { to[i] += simd::load(bias + column); });
    };
    Vec results[rows * vecs];
    load_biased(results, e.sums, e.bias);
    simd::activate(e.activation, results);
    if (e.values != nullptr) {
      Vec values[rows * vecs];
      load_biased(values, e.values, e.value_bias);
      for_vectors([&](int i, int, int) { results[i] *= values[i]; });
    }
    if (const float* residual = e.residual) {
      for_vectors([&, stride = e.residual_stride](int i, int row, int column) {
        results[i] += simd::load(residual + row * stride + column);
      });
    }
    for_vectors([&, out = e.out, stride = e.out_stride](int i, int row, int column) {
      simd::store(out + row * stride + column, results[i]);
    });
  }
  if constexpr (rows > 1) finish_rows<rows / 2>(e, first);
}

/// The comparisons let NaN through.
Vec clamped_unit(const ClampedGate& clamp, Vec gate, Vec value) {
  const Vec limit = simd::broadcast(clamp.limit);
  gate = gate > limit ? limit : gate;
  value = value > limit ? limit : value < -limit ? -limit : value;
  return gate * simd::activate(Activation::sigmoid, gate * clamp.sharpness) * (value + 1.0F);
}

}  // namespace

template <Isa isa>
void finish_panel(const PanelEpilogue& epilogue) {
  if (epilogue.columns == panel_width && epilogue.clamp.limit == 0)
    return finish_rows<tile_rows / vecs>(epilogue, 0);
  const PanelEpilogue e = epilogue;  // A copy, which the stores below cannot alias.
  for (int column = 0; column < e.columns; column += simd::lanes) {
    const int count = e.columns - column;
    const auto biased = [&](const float* sums, const float* bias) {
      const simd::Vec sum = simd::load(sums + column);
      return bias == nullptr ? sum : sum + simd::load_first(bias + column, count);
    };
    for (int row = 0; row < e.rows; ++row) {
      simd::Vec value = simd::activate(e.activation, biased(e.sums + row * tile_width, e.bias));
      if (e.values != nullptr) {
        const Vec other = biased(e.values + row * tile_width, e.value_bias);
        value = e.clamp.limit == 0 ? value * other : clamped_unit(e.clamp, value, other);
      }
      if (e.residual != nullptr)
        value += simd::load_first(e.residual + row * e.residual_stride + column, count);
      simd::store_first(e.out + row * e.out_stride + column, value, count);
    }
  }
}

template void finish_panel<simd::isa>(const PanelEpilogue&);

}  // namespace pestle::blas
