#include <algorithm>
#include <utility>

#include "blas/kernels/tile_shapes.hpp"

namespace pestle::blas {
namespace {

using simd::cache_line;
using simd::Vec;
using simd::vecs_per_panel;

constexpr int fp8_group = fp8_format.group;

/// The weights of one of a line's four inputs, for the vector of lanes at `lanes` in a group's first line.
[[gnu::always_inline]] inline Vec fp8_weights(const std::byte* lanes, std::ptrdiff_t offset, int input) {
  const simd::Bits codes = simd::Bits(simd::load_ints(lanes + offset)) << (24 - 8 * input);
  // The arithmetic shift leaves the sign in its place, and the rest at the bottom of a float's exponent.
  const simd::Bits bits = simd::Bits(simd::Ints(codes) >> 4) & 0x87f00000U;
  return simd::from_bits(bits) * simd::load(reinterpret_cast<const float*>(lanes));
}

template <int rows, int count>
[[gnu::noinline]] void multiply_fp8_panels(const Tile& tile, int first) {
  constexpr int vecs = count * vecs_per_panel;
  const std::byte* groups[count];
  for (int p = 0; p < count; ++p) groups[p] = tile.panels[first + p];
  const std::int64_t x_stride = tile.x_stride;
  const std::ptrdiff_t lookahead = tile.lookahead;
  Vec sums[rows][vecs] = {};
  const auto accumulate = [&](const float* x, std::ptrdiff_t offset,
                              int input) __attribute__((always_inline)) {
    simd::outer_product(
        sums, [&](int row) { return simd::broadcast(x[row * x_stride + input]); },
        [&](int v) {
          return fp8_weights(groups[v / vecs_per_panel] + v % vecs_per_panel * sizeof(Vec), offset, input);
        },
        [](Vec sum, Vec a, Vec b) { return simd::fma(a, b, sum); });
  };
  for (std::int64_t start = 0; start < tile.depth; start += fp8_group) {
    const float* x = tile.x + start;
    const float* const end = x + std::min<std::int64_t>(fp8_group, tile.depth - start);
    std::ptrdiff_t offset = cache_line;
    for (int p = 0; p < count; ++p) __builtin_prefetch(groups[p] + lookahead, 0, 2);
    for (; end - x >= 4; x += 4, offset += cache_line) {
#pragma GCC unroll 4
      for (int p = 0; p < count; ++p) __builtin_prefetch(groups[p] + offset + lookahead, 0, 2);
#pragma GCC unroll 4
      for (int input = 0; input < 4; ++input) {
        accumulate(x, offset, input);
        // Makes the compiler load the line again, where it would keep it in registers and spill sums instead.
        if constexpr (rows * vecs > simd::accumulators / 2) asm volatile("" ::: "memory");
      }
    }
#pragma GCC unroll 1
    for (int input = 0; input < end - x; ++input) accumulate(x, offset, input);
    for (const std::byte*& group : groups) group += fp8_group_bytes;
  }
  simd::store_tile(sums, tile.sums + first * panel_width, tile_width);
}

}  // namespace

template <Isa isa>
void multiply_fp8_tile(const Tile& tile) {
  simd::cover_tile(tile,
                   [&]<int rows, int count>(int first) { multiply_fp8_panels<rows, count>(tile, first); });
}

template <Isa isa>
void widen_fp8(Tile& tile, std::byte* room) {
  const std::int64_t depth = tile.depth;
  for (int p = 0; p < tile.panel_count; ++p) {
    const std::byte* const codes = std::exchange(tile.panels[p], room + p * widened_panel_bytes);
    auto* const out = reinterpret_cast<float*>(room + p * widened_panel_bytes);
    for (std::int64_t first = 0; first < depth; first += 4) {
      const std::byte* const group = codes + first / fp8_group * fp8_group_bytes;
      const std::ptrdiff_t offset = (1 + first % fp8_group / 4) * cache_line;
#pragma GCC unroll 16
      for (int i = 0; i < 4 * vecs_per_panel; ++i) {
        simd::store(out + first * panel_width + i * simd::lanes,
                    fp8_weights(group + i % vecs_per_panel * sizeof(Vec), offset, i / vecs_per_panel));
      }
    }
  }
  tile.type = DType::f32;
  tile.coding = {};
  tile.lookahead = 0;
}

template void multiply_fp8_tile<simd::isa>(const Tile&);
template void widen_fp8<simd::isa>(Tile&, std::byte*);

}  // namespace pestle::blas
