#include <utility>

#include "blas/kernels/codes.hpp"
#include "blas/kernels/tile_shapes.hpp"
#include "blas/plain_kernels.hpp"

namespace pestle::blas {
namespace {

using simd::cache_line;
using simd::Ints;
using simd::Vec;
using simd::vecs_per_panel;

/// AVX-512 has registers for the integer and the float sums of two panels. Elsewhere the floats wait in L1.
constexpr bool holds_sums = simd::isa == Isa::avx512;

template <WidenedGroup group, int rows, int count>
class PlainPanels {
 public:
  [[gnu::noinline]] static void multiply(const PlainTile& tile, int first) {
    PlainPanels panels(tile, first);
    float* const out = tile.sums + first * panel_width;
    Vec sums[rows][vecs];
    for_each_sum([&](int row, int v) {
      sums[row][v] = tile.resume ? simd::load(out + row * tile_width + v * simd::lanes) : Vec{};
    });
    const std::ptrdiff_t fetch_step = tile.fetch_step * count;
    std::ptrdiff_t due = first * tile.groups * tile.fetch_step;
    std::ptrdiff_t fetched = due;
    for (std::int64_t left = tile.groups; left > 0; --left) {
#pragma GCC unroll 1
      for (due += fetch_step; fetched < due; fetched += cache_line) {
        for (const std::byte* stream : tile.upcoming) __builtin_prefetch(stream + fetched, 0, 2);
      }
      panels.add_group(sums);
    }
    simd::store_tile(sums, out, tile_width);
  }

 private:
  static constexpr int vecs = count * vecs_per_panel;
  static constexpr int paired_steps = group.is_paired ? 2 * plain_pairs(group.steps) : 0;
  using Inputs = PlainInputs<group.steps>;
  using Integers = Ints[rows][vecs];

  PlainPanels(const PlainTile& tile, int first) {
    for (int p = 0; p < count; ++p) lines_[p] = tile.widened + (first + p) * tile.panel_bytes;
    for (int row = 0; row < rows; ++row)
      inputs_[row] = reinterpret_cast<const Inputs*>(tile.inputs + row * tile.input_bytes);
  }

  [[gnu::always_inline]] static void for_each_sum(const auto& action) {
#pragma GCC unroll 32
    for (int i = 0; i < rows * vecs; ++i) action(i / vecs, i % vecs);
  }

  Ints line(int v, int index) const {
    return simd::load_ints(lines_[v / vecs_per_panel] + index * cache_line +
                           v % vecs_per_panel * sizeof(Vec));
  }
  Ints input(int row, int step) const { return Ints{} + inputs_[row]->codes[step]; }

  [[gnu::always_inline]] void add_steps(Integers& sums, int first_line) const {
#pragma GCC unroll 8
    for (int step = 0; step < paired_steps; step += 2) {
      simd::add_paired_steps(
          sums, [&](int row, int which) { return input(row, step + which); },
          [&](int v, int which) { return line(v, step + which); });
    }
#pragma GCC unroll 8
    for (int step = paired_steps; step < group.steps; ++step) {
      simd::outer_product(
          sums, [&](int row) { return input(row, step); }, [&](int v) { return line(v, first_line + step); },
          [](Ints sum, Ints x, Ints weights) { return simd::add_byte_products(sum, weights, x); });
    }
    for_each_sum([&](int row, int v) { sums[row][v] = simd::widen_byte_sums(sums[row][v]); });
  }

  [[gnu::always_inline]] void multiply_group(Integers& products) const {
    for_each_sum([&](int row, int v) {
      products[row][v] = group.is_paired ? line(v, group.starts_line()) + inputs_[row]->paired_start
                                         : Ints{} + inputs_[row]->start;
    });
    add_steps(products, 0);
    if constexpr (group.is_halved) {
      Integers upper;
      for_each_sum([&](int row, int v) { upper[row][v] = std::exchange(products[row][v], Ints{}) * 16; });
      simd::keep_in_memory(upper);
      add_steps(products, group.steps);
      for_each_sum([&](int row, int v) { products[row][v] += upper[row][v]; });
    }
  }

  [[gnu::always_inline]] void add_group(Vec (&sums)[rows][vecs]) {
    Integers products;
    multiply_group(products);
    if constexpr (!holds_sums) simd::keep_in_memory(sums);
    for_each_sum([&](int row, int v) {
      const Inputs& own = *inputs_[row];
      Vec sum = simd::fma(simd::to_floats(products[row][v]), Vec(line(v, group.scales_line())) * own.scale,
                          sums[row][v]);
      if (group.has_minimum)
        sum = simd::fma(Vec(line(v, group.offsets_line())), simd::broadcast(own.sum), sum);
      sums[row][v] = simd::computed_here(sum);
    });
#pragma GCC unroll 2
    for (int p = 0; p < count; ++p) simd::advance(lines_[p], group.bytes());
#pragma GCC unroll 8
    for (int row = 0; row < rows; ++row) simd::advance(inputs_[row], 1);
  }

  const std::byte* lines_[count];
  const Inputs* inputs_[rows];
};

template <WidenedGroup group, int rows = tile_rows>
void multiply_plain_tile(const PlainTile& tile) {
  if constexpr (rows > 1) {
    if (tile.rows < rows) return multiply_plain_tile<group, rows - 1>(tile);
  }
  int first = 0;
  if constexpr (holds_sums) {
    for (; first + 2 <= tile.panel_count; first += 2) PlainPanels<group, rows, 2>::multiply(tile, first);
  }
  for (; first < tile.panel_count; ++first) PlainPanels<group, rows, 1>::multiply(tile, first);
}

template <int steps, bool has_minimum>
PlainKernel product_for(bool is_paired) {
  if (is_paired)
    return multiply_plain_tile<WidenedGroup{steps, false, has_minimum, simd::isa == Isa::avx512}>;
  return multiply_plain_tile<WidenedGroup{steps, false, has_minimum}>;
}

}  // namespace

template <Isa isa>
PlainKernel plain_kernel(const WidenedGroup& group) {
  if (group.is_halved) return multiply_plain_tile<WidenedGroup{8, sizeof(simd::ByteSum) == 2}>;
  if (group.steps == 4)
    return group.has_minimum ? product_for<4, true>(group.is_paired) : product_for<4, false>(group.is_paired);
  return group.has_minimum ? product_for<8, true>(group.is_paired) : product_for<8, false>(group.is_paired);
}

template PlainKernel plain_kernel<simd::isa>(const WidenedGroup&);

}  // namespace pestle::blas
