#include <type_traits>

#include "blas/kernels/tile_shapes.hpp"

namespace pestle::blas {
namespace {

using simd::cache_line;
using simd::Vec;
using simd::vecs_per_panel;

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
  simd::outer_product(sums, value, weight, [](Vec sum, Vec a, Vec b) { return simd::fma(a, b, sum); });
}

template <int rows, int vecs>
[[gnu::always_inline]] inline void start_sums(Vec (&sums)[rows][vecs], const float* stored, bool resume) {
#pragma GCC unroll 32
  for (int i = 0; i < rows * vecs; ++i) {
    sums[i / vecs][i % vecs] =
        resume ? simd::load(stored + i / vecs * tile_width + i % vecs * simd::lanes) : Vec{};
  }
}

/// The tile's panels from `first` on, `count` of them, with every sum in a register.
template <class Weight, int rows, int count>
[[gnu::noinline]] void multiply_panels(const Tile& tile, int first) {
  constexpr int vecs = count * vecs_per_panel;
  const std::byte* panels[count];
  for (int p = 0; p < count; ++p) panels[p] = tile.panels[first + p];
  float* const out = tile.sums + first * panel_width;
  const std::int64_t x_stride = tile.x_stride;
  const std::ptrdiff_t lookahead = tile.lookahead;
  const std::int64_t lines = tile.depth / inputs_per_line<Weight>;
  const std::ptrdiff_t upcoming_step = tile.upcoming_step * count;
  const std::byte* upcoming =
      tile.upcoming_step == 0 ? panels[0] : tile.upcoming + first * lines * tile.upcoming_step;

  Vec sums[rows][vecs];
  start_sums(sums, out, tile.resume);

  const float* x = tile.x;
  const std::ptrdiff_t end = lines * cache_line;
  for (std::ptrdiff_t offset = 0; offset < end; offset += cache_line) {
    if (lookahead != 0) {
// Into L2, which can wait for more misses at once than L1 can.
#pragma GCC unroll 4
      for (int p = 0; p < count; ++p) __builtin_prefetch(panels[p] + offset + lookahead, 0, 2);
    }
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
  simd::store_tile(sums, out, tile_width);
}

constexpr int unrolling = simd::float_loop_unrolling;

/// Most of a prompt's tiles find their weights in the cache, and fetch little for later.
bool is_resident(const Tile& tile) {
  return tile.lookahead == 0 && tile.upcoming_step * unrolling <= cache_line && tile.depth % unrolling == 0;
}

/// The same for one fp32 panel of such a tile, in fewer instructions.
template <int rows>
[[gnu::noinline]] void multiply_resident_panel(const Tile& tile, int panel) {
  const auto* weights = reinterpret_cast<const float*>(tile.panels[panel]);
  const float* const end = weights + tile.depth * panel_width;
  const std::ptrdiff_t upcoming_step = tile.upcoming_step * unrolling;
  const std::byte* upcoming =
      upcoming_step == 0 ? tile.panels[panel] : tile.upcoming + panel * tile.depth * tile.upcoming_step;
  Vec sums[rows][vecs_per_panel];
  start_sums(sums, tile.sums + panel * panel_width, tile.resume);
  for (simd::RowCursor<rows> x(tile.x, tile.x_stride); weights != end; x.advance(unrolling)) {
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += upcoming_step;
#pragma GCC unroll 4
    for (int k = 0; k < unrolling; ++k, weights += panel_width) {
      simd::outer_product(
          sums, [&](int row) { return simd::broadcast(x[row][k]); },
          [&](int v) { return simd::load(weights + v * simd::lanes); }, simd::add_product);
    }
  }
  simd::store_tile(sums, tile.sums + panel * panel_width, tile_width);
}

}  // namespace

template <Isa isa>
void multiply_tile(const Tile& tile) {
  with_float_type(tile.type, [&]<class Weight>(Weight) {
    simd::cover_tile(tile, [&]<int rows, int count>(int first) {
      if constexpr (unrolling > 1 && count == 1 && std::is_same_v<Weight, float>) {
        if (is_resident(tile)) return multiply_resident_panel<rows>(tile, first);
      }
      multiply_panels<Weight, rows, count>(tile, first);
    });
  });
}

template void multiply_tile<simd::isa>(const Tile&);

}  // namespace pestle::blas
