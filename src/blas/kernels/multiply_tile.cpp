#include <algorithm>
#include <type_traits>

#include "blas/simd/vec.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {
namespace {

using simd::Vec;

constexpr int vecs_per_panel = panel_width / simd::lanes;
constexpr int cache_line = 64;

/// Inputs whose weights share one cache line of a panel.
template <class Weight>
constexpr int inputs_per_line = cache_line / (panel_width * sizeof(Weight));

/// Vector `part` of the weights of a line's input number `input`.
template <class Weight, int input>
[[gnu::always_inline]] inline Vec load_weights(const std::byte* line, int part) {
  if constexpr (std::is_same_v<Weight, BFloat16>) {
    const simd::Bits pairs =
        simd::to_bits(simd::load(reinterpret_cast<const float*>(line) + part * simd::lanes));
    return simd::from_bits(input == 0 ? pairs << 16 : pairs & 0xffff0000U);
  } else {
    return simd::load(reinterpret_cast<const Weight*>(line) + input * panel_width + part * simd::lanes);
  }
}

template <class Weight, int input, int rows, int vecs>
[[gnu::always_inline]] inline void accumulate(Vec (&sums)[rows][vecs], const float* x, std::int64_t x_stride,
                                              const std::byte* const* panels, std::ptrdiff_t offset) {
  const auto weight = [&](int v) {
    return load_weights<Weight, input>(panels[v / vecs_per_panel] + offset, v % vecs_per_panel);
  };
  const auto value = [&](int row) { return simd::broadcast(x[row * x_stride + input]); };
  // The shorter side of the tile is held in registers while the longer one passes through.
  constexpr bool holds_weights = vecs <= rows;
  constexpr int held_count = holds_weights ? vecs : rows;
  Vec held[held_count];
#pragma GCC unroll 16
  for (int i = 0; i < held_count; ++i) held[i] = holds_weights ? weight(i) : value(i);
#pragma GCC unroll 16
  for (int j = 0; j < rows * vecs / held_count; ++j) {
    const Vec passing = holds_weights ? value(j) : weight(j);
#pragma GCC unroll 16
    for (int i = 0; i < held_count; ++i) {
      Vec& sum = holds_weights ? sums[j][i] : sums[i][j];
      sum = simd::computed_here(simd::fma(passing, held[i], sum));
    }
  }
}

/// The tile's panels from `first` on, `count` of them, with every sum in a register.
template <class Weight, int rows, int count>
[[gnu::noinline]] void multiply_panels(const Tile& tile, int first) {
  constexpr int vecs = count * vecs_per_panel;
  const std::byte* panels[count];
  for (int p = 0; p < count; ++p) panels[p] = tile.panels[first + p];
  float* const out = tile.sums + first * panel_width;
  const std::int64_t out_stride = tile.sums_stride;
  const std::int64_t x_stride = tile.x_stride;
  const std::ptrdiff_t lookahead = tile.lookahead;
  const std::int64_t lines = tile.depth / inputs_per_line<Weight>;
  const std::ptrdiff_t upcoming_step = tile.upcoming_step * count;
  const std::byte* upcoming =
      tile.upcoming_step == 0 ? panels[0] : tile.upcoming + first * lines * tile.upcoming_step;

  Vec sums[rows][vecs];
#pragma GCC unroll 32
  for (int i = 0; i < rows * vecs; ++i) {
    sums[i / vecs][i % vecs] =
        tile.resume ? simd::load(out + i / vecs * out_stride + i % vecs * simd::lanes) : Vec{};
  }

  const float* x = tile.x;
  const std::ptrdiff_t end = lines * cache_line;
  for (std::ptrdiff_t offset = 0; offset < end; offset += cache_line) {
// Into L2, which can wait for more misses at once than L1 can.
#pragma GCC unroll 4
    for (int p = 0; p < count; ++p) __builtin_prefetch(panels[p] + offset + lookahead, 0, 2);
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += upcoming_step;
    accumulate<Weight, 0>(sums, x, x_stride, panels, offset);
    if constexpr (inputs_per_line<Weight> == 2) {
      // Makes the compiler load the line again, where it would keep it in registers and spill sums instead.
      asm volatile("" ::: "memory");
      accumulate<Weight, 1>(sums, x, x_stride, panels, offset);
    }
    x += inputs_per_line<Weight>;
  }
  if (tile.depth % inputs_per_line<Weight> != 0) accumulate<Weight, 0>(sums, x, x_stride, panels, end);

#pragma GCC unroll 32
  for (int i = 0; i < rows * vecs; ++i) {
    simd::store(out + i / vecs * out_stride + i % vecs * simd::lanes, sums[i / vecs][i % vecs]);
  }
}

/// Takes as many panels at a time as the registers hold sums for.
template <class Weight, int rows,
          int count = std::clamp(simd::accumulators / (rows * vecs_per_panel), 1, tile_panels)>
void multiply_rows(const Tile& tile, int first = 0) {
  for (; first + count <= tile.panel_count; first += count) multiply_panels<Weight, rows, count>(tile, first);
  if constexpr (count > 1) multiply_rows<Weight, rows, count - 1>(tile, first);
}

template <class Weight, int rows = tile_rows>
void multiply_type(const Tile& tile) {
  if (tile.rows == rows) return multiply_rows<Weight, rows>(tile);
  if constexpr (rows > 1) multiply_type<Weight, rows - 1>(tile);
}

}  // namespace

template <Isa isa>
void multiply_tile(const Tile& tile) {
  if (tile.type == DType::bf16) return multiply_type<BFloat16>(tile);
  if (tile.type == DType::f16) return multiply_type<Half>(tile);
  return multiply_type<float>(tile);
}

template void multiply_tile<simd::isa>(const Tile&);

}  // namespace pestle::blas
