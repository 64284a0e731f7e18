// So few rows that memory is the limit. Stores of widened codes would hold up its streams, so the codes go
// straight from the panels into the products.
#include <utility>

#include "blas/kernels/plain_reader.hpp"
#include "blas/kernels/tile_shapes.hpp"
#include "blas/plain_kernels.hpp"

namespace pestle::blas {
namespace {

using simd::cache_line;
using simd::Ints;
using simd::Vec;
using simd::vecs_per_panel;

/// The panels take turns at every line, which keeps all their streams running. A tile with fewer than four
/// repeats its first.
template <std::size_t index>
class PlainStream {
 public:
  static void multiply(const PlainRows& tile) {
    Factors factors;
    PlainStream stream(tile, factors);
    for (int i = 0; i < tile.rows * tile_width; i += simd::lanes) simd::store(tile.sums + i, Vec{});
    for (std::int64_t first = 0; first < tile.depth; first += span_size) {
      stream.read_factors();
      const std::int64_t depth = tile.depth - first < span_size ? tile.depth - first : span_size;
      for (int group = 0; group * format.group < depth; group += part_groups) stream.add_part(group, depth);
      stream.inputs_ += Reader::groups * sizeof(Inputs);
    }
  }

 private:
  using Reader = simd::PlainReader<index>;
  using Inputs = PlainInputs<Reader::steps>;
  static constexpr WeightFormat format = Reader::format;
  static constexpr int part_groups = group_size / format.group;
  static constexpr bool is_halved = widened_group<simd::ByteSum>(format, false).is_halved;

  /// For the span in hand.
  struct Factors {
    Vec scales[Reader::groups][tile_panels * vecs_per_panel];
    Vec offsets[Reader::groups][tile_panels * vecs_per_panel];
  };

  PlainStream(const PlainRows& tile, Factors& factors)
      : inputs_(tile.inputs),
        input_bytes_(tile.input_bytes),
        sums_(tile.sums),
        rows_(tile.rows),
        lookahead_(tile.lookahead),
        bypasses_cache_(tile.bypasses_cache),
        factors_(factors) {
    for (int p = 0; p < tile_panels; ++p) lines_[p] = tile.panels[p < tile.panel_count ? p : 0];
  }

  [[gnu::always_inline]] void prefetch(std::ptrdiff_t begin, std::ptrdiff_t end) const {
#pragma GCC unroll 16
    for (std::ptrdiff_t at = round_up(begin, cache_line); at < end; at += cache_line) {
#pragma GCC unroll 4
      for (const std::byte* lines : lines_) {
        if (simd::isa == Isa::avx512 && bypasses_cache_) {
          __builtin_prefetch(lines + lookahead_ + at, 0, 0);
        } else {
          __builtin_prefetch(lines + lookahead_ + at, 0, 2);
        }
      }
    }
  }

  [[gnu::always_inline]] void move_on(std::ptrdiff_t bytes) {
#pragma GCC unroll 4
    for (const std::byte*& lines : lines_) simd::advance(lines, bytes);
  }

  [[gnu::always_inline]] void read_factors() {
    prefetch(0, fields_bytes(format));
    const std::byte* const panels[] = {lines_[0], lines_[1], lines_[2], lines_[3]};
    fill_factors(panels, factors_);
    move_on(fields_bytes(format));
  }

  [[gnu::noinline]] static void fill_factors(const std::byte* const (&panels)[tile_panels], Factors& out) {
#pragma GCC unroll 1
    for (int v = 0; v < tile_panels * vecs_per_panel; ++v) {
      Reader::for_each_scale(panels[v / vecs_per_panel] + v % vecs_per_panel * sizeof(Vec),
                             [&](int i, Vec scale, Vec offset) {
                               out.scales[i][v] = scale;
                               if (format.has_minimum) out.offsets[i][v] = offset;
                             });
    }
  }

  /// One vector of each panel, for one row.
  template <int group>
  [[gnu::always_inline]] void add_group(int first_group, int v, const Inputs& x, float* sums,
                                        bool fetches) const {
    Ints products[tile_panels];
    Ints lower[tile_panels] = {};
    for (Ints& product : products) product = Ints{} + x.start;
    const auto add_step = [&]<int step>() __attribute__((always_inline)) {
      constexpr int own = group * Reader::steps + step;
      if (step % chunk_steps == 0 && fetches)
        prefetch(own * 8 * format.bits, (own + chunk_steps) * 8 * format.bits);
      const Ints input = Ints{} + x.codes[step];
#pragma GCC unroll 4
      for (int p = 0; p < tile_panels; ++p) {
        const Ints values = Reader::template values_at<own>(lines_[p] + v * sizeof(Vec));
        products[p] = simd::computed_here(
            simd::add_byte_products(products[p], is_halved ? simd::upper_halves(values) : values, input));
        if (is_halved) lower[p] = simd::add_byte_products(lower[p], simd::lower_halves(values), input);
      }
    };
    [&]<int... step>(std::integer_sequence<int, step...>) __attribute__((always_inline)) {
      (add_step.template operator()<step>(), ...);
    }(std::make_integer_sequence<int, Reader::steps>{});
#pragma GCC unroll 4
    for (int p = 0; p < tile_panels; ++p) {
      Ints product = simd::widen_byte_sums(products[p]);
      if (is_halved) product = product * 16 + simd::widen_byte_sums(lower[p]);
      const int place = p * vecs_per_panel + v;
      Vec sum = simd::fma(simd::to_floats(product), factors_.scales[first_group + group][place] * x.scale,
                          simd::load(sums + place * simd::lanes));
      if (format.has_minimum)
        sum = simd::fma(factors_.offsets[first_group + group][place], simd::broadcast(x.sum), sum);
      simd::store(sums + place * simd::lanes, sum);
    }
  }

  /// 64 inputs, from that group of a span of `depth`.
  [[gnu::always_inline]] void add_part(int first_group, std::int64_t depth) {
#pragma GCC unroll 1
    for (int turn = 0; turn < rows_ * vecs_per_panel; ++turn) {
      const int row = turn / vecs_per_panel;
      const Inputs* const x = reinterpret_cast<const Inputs*>(inputs_ + row * input_bytes_) + first_group;
      // Or GCC would load all the codes before the loop, and spill them.
      move_on(0);
      [&]<int... group>(std::integer_sequence<int, group...>) __attribute__((always_inline)) {
        (((first_group + group) * format.group < depth
              ? add_group<group>(first_group, turn % vecs_per_panel, x[group], sums_ + row * tile_width,
                                 turn == 0)
              : void()),
         ...);
      }(std::make_integer_sequence<int, part_groups>{});
    }
    move_on(group_bytes(format.bits));
  }

  const std::byte* lines_[tile_panels];
  const std::byte* inputs_;
  std::int64_t input_bytes_;
  float* sums_;
  int rows_;
  std::ptrdiff_t lookahead_;
  bool bypasses_cache_;
  Factors& factors_;
};

}  // namespace

template <Isa isa>
void stream_plain(const WeightFormat& format, const PlainRows& tile) {
  simd::for_plain_format<void (*)(const PlainRows&)>(
      format, []<std::size_t index> { return PlainStream<index>::multiply; })(tile);
}

template void stream_plain<simd::isa>(const WeightFormat&, const PlainRows&);

}  // namespace pestle::blas
