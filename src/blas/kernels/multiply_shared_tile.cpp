// Quantized weights that several tiles use, with AVX-512. They need no four streams, and two panels at a time
// leave registers for the float sums, whose loads and stores would cost a sixth of the time on Zen 5.
#include <cstring>
#include <utility>

#include "blas/kernels/codes.hpp"
#include "blas/kernels/tile_shapes.hpp"
#include "blas/paired_steps.hpp"

namespace pestle::blas {
namespace {

using simd::cache_line;
using simd::Ints;
using simd::Vec;

/// Fewer have too few sums to hide the latency of each.
constexpr int least_shared_rows = 4;

template <int bits>
void pair_panel(const std::byte* from, std::int64_t groups, std::byte* to) {
  for (std::int64_t group = 0; group < groups; ++group, to += paired_group_bytes) {
    simd::GroupSteps steps;
    simd::load_group<bits>(from + codes_offset(bits, group), steps);
    Ints own_products{};
#pragma GCC unroll 8
    for (int step = 0; step < group_steps; step += 2) {
      Ints both[] = {Ints(steps[step]), Ints(steps[step + 1])};
      if (is_paired(step / 2)) simd::pair_codes(both, zero_code(bits), own_products);
      std::memcpy(to + step * cache_line, &both[0], sizeof(Ints));
      std::memcpy(to + (step + 1) * cache_line, &both[1], sizeof(Ints));
    }
    const Ints starts = -own_products;
    const Vec scales = simd::load_scales(from + scales_offset(bits, group), group);
    std::memcpy(to + paired_starts_line * cache_line, &starts, sizeof starts);
    std::memcpy(to + paired_scales_line * cache_line, &scales, sizeof scales);
  }
}

template <int bits>
void widen_panel(const std::byte* from, std::int64_t groups, std::byte* to) {
  for (std::int64_t group = 0; group < groups; ++group) {
    std::memcpy(to + scales_offset(8, group), from + scales_offset(bits, group), cache_line);
    simd::GroupSteps steps;
    simd::load_group<bits>(from + codes_offset(bits, group), steps);
    simd::store_group<8>(steps, to + codes_offset(8, group));
  }
}

/// What a run of panels prefetches for later ones: in each chunk of a group, a few lines of one stream.
struct Fetching {
  /// Its share of the next piece of all the tile's panels.
  static Fetching ahead(const Tile& tile, int first, int count) {
    const std::int64_t part = scales_offset(tile.coding.bits, 2) / (2 * tile.fetchers * tile.panel_count);
    Fetching fetching{.step = part * count};
    for (int p = 0; p < tile_panels; ++p) {
      fetching.streams[p] = tile.panels[p < tile.panel_count ? p : 0] + tile.lookahead +
                            part * first * ceil_div(tile.depth, group_size);
    }
    return fetching;
  }

  /// Its share of the tile's `upcoming` memory, for codes of a byte each.
  static Fetching upcoming(const Tile& tile, int first, int count) {
    const std::byte* const start =
        tile.upcoming_step == 0 ? reinterpret_cast<const std::byte*>(tile.groups) : tile.upcoming;
    Fetching fetching{.step = tile.upcoming_step * count * group_steps};
    for (int chunk = 0; chunk < group_chunks; ++chunk) {
      fetching.streams[chunk] = start +
                                first * ceil_div(tile.depth, group_size) * group_steps * tile.upcoming_step +
                                chunk * fetching.step / group_chunks;
    }
    return fetching;
  }

  const std::byte* streams[group_chunks];
  std::ptrdiff_t step;
};

/// Stands for the width of paired panels.
constexpr int paired = 0;

template <int bits, int rows, int count, int fetched_lines>
class SharedPanels {
 public:
  [[gnu::noinline]] static void multiply(const Tile& tile, int first, const Fetching& fetching) {
    SharedPanels panels(tile, first, fetching);
    float* const out = tile.sums + first * panel_width;
    Vec sums[rows][count];
    for_each_sum([&](int row, int p) {
      sums[row][p] = tile.resume ? simd::load(out + row * tile_width + p * panel_width)
                                 : simd::start_of_sum(Ints(simd::to_bits(panels.scales(p, 0)) >> 16),
                                                      panels.inputs_[row]->mean_product);
    });
    const std::int64_t groups = ceil_div(tile.depth, group_size);
    for (std::int64_t group = 0; group < groups; ++group) panels.add_group(group, sums);
    simd::store_tile(sums, out, tile_width);
  }

 private:
  using Integers = Ints[rows][count];

  SharedPanels(const Tile& tile, int first, const Fetching& fetching) : fetching_(fetching) {
    for (int p = 0; p < count; ++p) codes_[p] = tile.panels[first + p] + (bits == paired ? 0 : cache_line);
    for (int row = 0; row < rows; ++row) inputs_[row] = tile.groups + row * tile.groups_stride;
  }

  [[gnu::always_inline]] static void for_each_sum(const auto& action) {
#pragma GCC unroll 32
    for (int i = 0; i < rows * count; ++i) action(i / count, i % count);
  }

  Ints line(int p, int index) const { return simd::load_ints(codes_[p] + index * cache_line); }
  Ints input(int row, int step) const {
    return Ints{} + inputs_[row]->codes[step % chunk_steps][step / chunk_steps];
  }

  Vec scales(int p, std::int64_t group) const {
    if constexpr (bits == paired) return Vec(line(p, paired_scales_line));
    return simd::load_scales(codes_[p] - codes_offset(bits, group & 1), group & 1);
  }

  template <int step>
  [[gnu::always_inline]] Ints codes(int p) const {
    if constexpr (bits == paired) {
      return line(p, step);
    } else {
      return Ints(simd::load_codes<bits, step % unit_steps(bits)>(codes_[p] + step / unit_steps(bits) *
                                                                                  unit_bytes(bits)));
    }
  }

  template <int step>
  [[gnu::always_inline]] void add_step(Integers& sums) const {
    simd::outer_product(
        sums, [&](int row) { return input(row, step); }, [&](int p) { return codes<step>(p); },
        [](Ints sum, Ints x, Ints weights) { return simd::add_byte_products(sum, weights, x); });
  }

  template <int step>
  [[gnu::always_inline]] void add_two_steps(Integers& sums) const {
    if constexpr (step % chunk_steps == 0) {
#pragma GCC unroll 8
      for (int i = 0; i < fetched_lines; ++i)
        __builtin_prefetch(fetching_.streams[step / chunk_steps] + fetched_ + i * cache_line, 0, 2);
    }
    if constexpr (bits == paired && is_paired(step / 2)) {
      simd::add_paired_steps(
          sums, [&](int row, int which) { return input(row, step + which); },
          [&](int p, int which) { return line(p, step + which); });
    } else {
      add_step<step>(sums);
      add_step<step + 1>(sums);
    }
    // Makes the compiler load a line again, where it would keep it in a register and spill a sum instead.
    if constexpr (bits != paired && 8 % bits != 0 && rows == tile_rows) asm volatile("" ::: "memory");
  }

  [[gnu::always_inline]] void add_group(std::int64_t group, Vec (&sums)[rows][count]) {
    Integers products;
    for_each_sum([&](int row, int p) {
      products[row][p] = bits == paired ? line(p, paired_starts_line) + inputs_[row]->paired_start
                                        : Ints{} + inputs_[row]->starts[0];
    });
    [&]<int... pair>(std::integer_sequence<int, pair...>) __attribute__((always_inline)) {
      (add_two_steps<2 * pair>(products), ...);
    }(std::make_integer_sequence<int, group_steps / 2>{});
#pragma GCC unroll 4
    for (int p = 0; p < count; ++p) {
      const Vec scale = scales(p, group);
#pragma GCC unroll 8
      for (int row = 0; row < rows; ++row) {
        sums[row][p] = simd::computed_here(
            simd::fma(simd::to_floats(products[row][p]), scale * inputs_[row]->scale, sums[row][p]));
      }
      simd::advance(codes_[p],
                    bits == paired ? paired_group_bytes : group_bytes(bits) + (group & 1) * cache_line);
    }
#pragma GCC unroll 8
    for (int row = 0; row < rows; ++row) simd::advance(inputs_[row], 1);
    fetched_ += fetching_.step;
  }

  const std::byte* codes_[count];
  const InputGroup* inputs_[rows];
  const Fetching& fetching_;
  std::ptrdiff_t fetched_ = 0;
};

template <int bits, bool is_streamed, int rows = tile_rows>
void cover(const Tile& tile) {
  if (tile.rows != rows) {
    if constexpr (rows > (bits == paired ? 1 : least_shared_rows)) cover<bits, is_streamed, rows - 1>(tile);
    return;
  }
  const auto run = [&]<int count>(int first) {
    SharedPanels<bits, rows, count, is_streamed ? bits / 2 + 1 : 1>::multiply(
        tile, first,
        is_streamed ? Fetching::ahead(tile, first, count) : Fetching::upcoming(tile, first, count));
  };
  int first = 0;
  for (; first + 2 <= tile.panel_count; first += 2) run.template operator()<2>(first);
  if (first < tile.panel_count) run.template operator()<1>(first);
}

}  // namespace

template <Isa isa>
void widen_codes(Tile& tile, bool pairs, std::byte* room) {
  if constexpr (isa == Isa::avx512) {
    const std::int64_t groups = ceil_div(tile.depth, group_size);
    for (int p = 0; p < tile.panel_count; ++p, room += widened_panel_bytes) {
      const std::byte* const packed = std::exchange(tile.panels[p], room);
      with_code_width(tile.coding.bits, [&]<int bits> {
        (pairs ? pair_panel<bits> : widen_panel<bits>)(packed, groups, room);
      });
    }
    tile.coding = WeightFormat::rotated(8);
    tile.is_paired = pairs;
    tile.lookahead = 0;
  }
}

template <Isa isa>
void multiply_shared_tile(const Tile& tile) {
  if constexpr (isa == Isa::avx512) {
    if (tile.is_paired) return cover<paired, false>(tile);
    if (tile.rows >= least_shared_rows && tile.fetchers > 1)
      return with_code_width(tile.coding.bits, [&]<int bits> { cover<bits, true>(tile); });
    if (tile.rows >= least_shared_rows && tile.lookahead == 0 && tile.coding.bits == 8)
      return cover<8, false>(tile);
  }
  multiply_quantized_tile<isa>(tile);
}

template void widen_codes<simd::isa>(Tile&, bool, std::byte*);
template void multiply_shared_tile<simd::isa>(const Tile&);

}  // namespace pestle::blas
