#include "blas/kernels/codes.hpp"
#include "blas/kernels/tile_shapes.hpp"

namespace pestle::blas {
namespace {

using simd::cache_line;
using simd::Ints;
using simd::Vec;
using simd::vecs_per_panel;

/// A product with several tiles has so many rows in each, or more.
constexpr int least_fetcher_rows = 3;
constexpr int whole_share = 256;

/// `count` of a tile's panels. The integer sums are in registers, and the float sums wait in the L1 cache.
template <int bits, int rows, int count>
class Panels {
 public:
  [[gnu::noinline]] static void multiply(const Tile& tile, int first) {
    Panels panels(tile, first);
    float* const sums = tile.sums + first * panel_width;
    const std::int64_t groups = ceil_div(tile.depth, group_size);
    const auto stored = [sums](int row, int v) { return simd::load(sums + place_of_sum(row, v)); };
    const auto fresh = [&](int row, int v) { return panels.mean_product(row, v); };
    const auto store = [sums](int row, int v, Vec sum) { simd::store(sums + place_of_sum(row, v), sum); };
    for (std::int64_t group = 0, fresh_group = tile.resume ? -1 : 0; group < groups; ++group) {
      Integers products;
      panels.multiply_group(group, products);
      if (group == fresh_group) {
        panels.add_group(group, products, fresh, store);
      } else {
        panels.add_group(group, products, stored, store);
      }
      ++panels.inputs_;
    }
  }

 private:
  static constexpr int vecs = count * vecs_per_panel;
  static constexpr int chain = chunks_per_chain<simd::ByteSum>(bits);
  static constexpr int unit = unit_chunks(bits);
  static constexpr int unit_lines = unit_bytes(bits) / cache_line;
  using Integers = Ints[rows][vecs];

  Panels(const Tile& tile, int first)
      : inputs_(tile.groups),
        stride_(tile.groups_stride),
        lookahead_(tile.lookahead),
        fetch_share_(whole_share / tile.fetchers),
        bypasses_cache_(tile.bypasses_cache),
        upcoming_step_(tile.upcoming_step * count * bits / 2) {
    for (int p = 0; p < count; ++p) panels_[p] = tile.panels[first + p];
    const std::int64_t lines = ceil_div(tile.depth, group_size) * group_bytes(bits) / cache_line;
    upcoming_ = tile.upcoming + first * lines * tile.upcoming_step;
  }

  [[gnu::always_inline]] static void for_each_sum(const auto& action) {
#pragma GCC unroll 32
    for (int i = 0; i < rows * vecs; ++i) action(i / vecs, i % vecs);
  }

  static int place_of_sum(int row, int v) { return row * tile_width + v * simd::lanes; }

  const InputGroup& input(int row) const { return inputs_[row * stride_]; }

  const std::byte* place(int v, std::ptrdiff_t offset) const {
    return panels_[v / vecs_per_panel] + offset + v % vecs_per_panel * sizeof(Vec);
  }

  /// What a sum starts from. It is valid only in the first group.
  Vec mean_product(int row, int v) const {
    return simd::start_of_sum(simd::load_ints(place(v, 0)), input(row).mean_product);
  }

  [[gnu::always_inline]] void prefetch(std::ptrdiff_t offset, int lines) const {
    if (lookahead_ == 0) return;
    const std::ptrdiff_t ahead =
        lookahead_ + (rows < least_fetcher_rows ? offset : offset * fetch_share_ / whole_share);
    const auto line = [&](int i) { return panels_[i / lines] + ahead + i % lines * cache_line; };
    if (simd::isa == Isa::avx512 && bypasses_cache_) {
#pragma GCC unroll 16
      for (int i = 0; i < count * lines; ++i) __builtin_prefetch(line(i), 0, 0);
      return;
    }
#pragma GCC unroll 16
    for (int i = 0; i < count * lines; ++i) __builtin_prefetch(line(i), 0, 2);
  }

  template <int step>
  [[gnu::always_inline]] void add_step(Integers& sums, int chunk, std::ptrdiff_t offset) const {
    const auto weight = [&](int v) { return Ints(simd::load_codes<bits, step>(place(v, offset))); };
    const auto value = [&](int row) { return Ints{} + input(row).codes[step % chunk_steps][chunk]; };
    simd::outer_product(sums, value, weight,
                        [](Ints sum, Ints x, Ints codes) { return simd::add_byte_products(sum, codes, x); });
    // Makes the compiler load a line again, where it would keep it in a register and spill a sum instead.
    asm volatile("" ::: "memory");
  }

  /// Chunk number `part` of the unit at `offset`.
  template <int part>
  [[gnu::always_inline]] void add_chunk(Integers& sums, int chunk, std::ptrdiff_t offset) {
    constexpr int first_line = part * unit_lines / unit;
    prefetch(offset + first_line * cache_line, (part + 1) * unit_lines / unit - first_line);
    if (upcoming_step_ != 0) {
      __builtin_prefetch(upcoming_, 0, 2);
      upcoming_ += upcoming_step_;
    }
    add_step<part * chunk_steps>(sums, chunk, offset);
    add_step<part * chunk_steps + 1>(sums, chunk, offset);
    add_step<part * chunk_steps + 2>(sums, chunk, offset);
    add_step<part * chunk_steps + 3>(sums, chunk, offset);
  }

  [[gnu::always_inline]] void add_unit(Integers& sums, int chunk, std::ptrdiff_t group_offset) {
    const std::ptrdiff_t offset = group_offset + chunk * (unit_bytes(bits) / unit);
    add_chunk<0>(sums, chunk, offset);
    if constexpr (unit == 2) add_chunk<1>(sums, chunk + 1, offset);
  }

  [[gnu::always_inline]] void multiply_chain(Integers& sums, int first_chunk, std::ptrdiff_t offset) {
    for_each_sum([&](int row, int v) { sums[row][v] = Ints{} + input(row).starts[first_chunk]; });
    constexpr bool unrolls =
        simd::isa == Isa::avx512 ? count == tile_panels : simd::isa == Isa::avx2 && bits == 4;
    if constexpr (unrolls && rows == tile_rows) {
      // The tile is 3% to 4% faster. On AVX2, GCC keeps five sums in memory between a loop's turns.
      static_assert(chain == group_chunks);
#pragma GCC unroll 4
      for (int chunk = 0; chunk < group_chunks; chunk += unit) add_unit(sums, chunk, offset);
    } else {
#pragma GCC unroll 1
      for (int chunk = first_chunk; chunk < first_chunk + chain; chunk += unit) add_unit(sums, chunk, offset);
    }
  }

  [[gnu::always_inline]] void multiply_group(std::int64_t group, Integers& products) {
    const std::ptrdiff_t offset = codes_offset(bits, group);
    prefetch(offset - cache_line, 1);
    if constexpr (chain == group_chunks) {
      multiply_chain(products, 0, offset);
      for_each_sum([&](int row, int v) { products[row][v] = simd::widen_byte_sums(products[row][v]); });
    } else {
      // The first chain adds nothing and the last stores nothing, which is 6% faster on Zen 3.
      Integers earlier;
      multiply_chain(products, 0, offset);
      for_each_sum([&](int row, int v) { earlier[row][v] = simd::widen_byte_sums(products[row][v]); });
#pragma GCC unroll 1
      for (int chunk = chain; chunk < group_chunks; chunk += chain) {
        multiply_chain(products, chunk, offset);
        simd::keep_in_memory(earlier);
        for_each_sum([&](int row, int v) {
          products[row][v] = earlier[row][v] + simd::widen_byte_sums(products[row][v]);
        });
        if (chunk + chain == group_chunks) break;
        for_each_sum([&](int row, int v) { earlier[row][v] = products[row][v]; });
      }
    }
  }

  /// Stores the group's scaled products plus `earlier(row, v)`.
  [[gnu::always_inline]] void add_group(std::int64_t group, const Integers& products, const auto& earlier,
                                        const auto& store) const {
#pragma GCC unroll 16
    for (int v = 0; v < vecs; ++v) {
      const Vec scale = simd::load_scales(place(v, scales_offset(bits, group)), group);
#pragma GCC unroll 16
      for (int row = 0; row < rows; ++row) {
        store(row, v,
              simd::fma(simd::to_floats(products[row][v]), scale * input(row).scale, earlier(row, v)));
      }
    }
  }

  const std::byte* panels_[count];
  const InputGroup* inputs_;
  std::int64_t stride_;
  std::ptrdiff_t lookahead_;
  std::size_t fetch_share_;
  bool bypasses_cache_;
  std::ptrdiff_t upcoming_step_;
  const std::byte* upcoming_;
};

}  // namespace

template <Isa isa>
void multiply_quantized_tile(const Tile& tile) {
  simd::cover_tile(tile, [&]<int rows, int count>(int first) {
    with_code_width(tile.coding.bits, [&]<int bits> { Panels<bits, rows, count>::multiply(tile, first); });
  });
}

template void multiply_quantized_tile<simd::isa>(const Tile&);

}  // namespace pestle::blas
