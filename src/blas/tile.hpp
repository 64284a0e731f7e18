// The kernels that every matrix product is made of. kernels/ defines them for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.hpp"
#include "base/isa.hpp"
#include "blas/activation.hpp"
#include "blas/packing.hpp"
#include "blas/paired_steps.hpp"

namespace pestle::blas {

/// Six rows keep two FMA pipes busy with the registers that AVX2 has.
inline constexpr int tile_rows = 6;
/// One core needs about four streams to draw all the memory bandwidth that it can get.
inline constexpr int tile_panels = 4;
inline constexpr int tile_width = tile_panels * panel_width;
/// Covers memory latency at the rate that one stream is consumed.
inline constexpr std::ptrdiff_t lookahead_bytes = 1024;

/// The most inputs whose codes `widen_codes` takes, and the room that a panel of them needs.
inline constexpr std::int64_t widened_depth = 1024;
inline constexpr std::int64_t widened_panel_bytes = widened_depth / group_size * paired_group_bytes;

/// sums[row][16 * p + lane] = the FMA chain over k, in order, of x[row][k] * panels[p][k][lane].
///
/// No sum depends on the tile's shape, which is why batching, threads and instruction sets leave the bits
/// alone.
struct Tile {
  const float* x = nullptr;
  std::int64_t x_stride = 0;
  int rows = 0;
  DType type = DType::f32;
  const std::byte* panels[tile_panels] = {};
  int panel_count = 0;
  std::int64_t depth = 0;
  float* sums = nullptr;  ///< Rows are `tile_width` apart.
  /// Continue the chains from `sums` instead of from zero.
  bool resume = false;
  /// How far beyond the weights in use to prefetch, in bytes; 0 if they are in the cache.
  std::ptrdiff_t lookahead = 0;
  /// How many tiles share the prefetching of the same quantized weights, each a part from its `lookahead` on.
  int fetchers = 1;
  /// Prefetches quantized weights so that they pass the last cache by.
  bool bypasses_cache = false;
  /// Memory that a later tile needs, to be drawn into L2 at `upcoming_step` bytes for each cache line of a
  /// panel.
  const std::byte* upcoming = nullptr;
  std::ptrdiff_t upcoming_step = 0;
  /// For quantized panels, these stand in for `type`, `x` and `x_stride`.
  WeightFormat coding;
  const InputGroup* groups = nullptr;
  std::int64_t groups_stride = 0;
  bool is_paired = false;  ///< The panels are those of paired_steps.hpp.
};

template <Isa isa>
void multiply_tile(const Tile& tile);

/// The same for FP8 panels, with the bits that their weights would give as floats.
template <Isa isa>
void multiply_fp8_tile(const Tile& tile);

/// The most inputs that `widen_fp8` takes.
inline constexpr std::int64_t widened_fp8_depth = 256;
static_assert(widened_fp8_depth * panel_width * sizeof(float) <= widened_panel_bytes);

/// For several tiles that go through the same FP8 panels: writes them as floats in `room`, and points there.
template <Isa isa>
void widen_fp8(Tile& tile, std::byte* room);

/// Each chain starts from the row's `mean_product` if the output is centred, and has one FMA a group: the
/// exact product of the codes, times the product of the two scales.
template <Isa isa>
void multiply_quantized_tile(const Tile& tile);

/// The same, for one of several tiles that go through the same panels.
template <Isa isa>
void multiply_shared_tile(const Tile& tile);

/// For such tiles, with AVX-512 alone: unpacks narrower codes to a byte each in `room`, and points there.
template <Isa isa>
void widen_codes(Tile& tile, bool pairs, std::byte* room);

/// How many chunks the quantized kernel adds up from one of an `InputGroup`'s starts.
template <class ByteSum>
constexpr int chunks_per_chain(int bits) {
  return sizeof(ByteSum) == 2 ? chunks_in_16_bits(bits) : group_chunks;
}

/// One row of inputs, for a product with `weights` on the same instruction set.
template <Isa isa>
void quantize_inputs(const float* x, const PackedMatrix& weights, InputGroup* groups);

/// out = activation(sums + bias) * (values + value_bias) + residual, for one panel. Null terms are left out.
struct PanelEpilogue {
  int rows = 0;
  int columns = 0;
  const float* sums = nullptr;  ///< Rows are `tile_width` apart, as are those of `values`.
  const float* bias = nullptr;
  Activation activation = Activation::none;
  const float* values = nullptr;
  const float* value_bias = nullptr;
  const float* residual = nullptr;
  std::int64_t residual_stride = 0;
  float* out = nullptr;
  std::int64_t out_stride = 0;
  ClampedGate clamp;
};

template <Isa isa>
void finish_panel(const PanelEpilogue& epilogue);

}  // namespace pestle::blas
