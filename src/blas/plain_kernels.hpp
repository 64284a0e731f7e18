// The kernels for plain_format.hpp. For more than a few rows, a piece of each panel is first widened in the
// cache, to a byte for each code and a float for each scale, so that all the formats share a few products.
#pragma once

#include <cstddef>
#include <cstdint>

#include "blas/plain_format.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {

/// A few rows, which take whole panels straight from memory.
struct PlainRows {
  const std::byte* panels[tile_panels] = {};
  int panel_count = 0;
  int rows = 0;
  std::int64_t depth = 0;
  const std::byte* inputs = nullptr;
  std::int64_t input_bytes = 0;  ///< From one row's to the next.
  /// These three are as in a `Tile`.
  float* sums = nullptr;
  std::ptrdiff_t lookahead = 0;
  bool bypasses_cache = false;
};

template <Isa isa>
void stream_plain(const WeightFormat& format, const PlainRows& tile);

/// The cache lines of one group of a widened panel.
struct WidenedGroup {
  int steps = 0;
  /// Where sums have 16 bits, a value of 8 is two of 4: its upper half in the first lines, and then its
  /// lower.
  bool is_halved = false;
  bool has_minimum = false;
  bool is_paired = false;

  constexpr int scales_line() const { return is_halved ? 2 * steps : steps; }
  /// The weight that a value of zero stands for.
  constexpr int offsets_line() const { return scales_line() + 1; }
  constexpr int starts_line() const { return offsets_line() + (has_minimum ? 1 : 0); }
  constexpr std::int64_t bytes() const { return 64 * (starts_line() + (is_paired ? 1 : 0)); }
  constexpr bool operator==(const WidenedGroup&) const = default;
};

template <class ByteSum>
constexpr WidenedGroup widened_group(const WeightFormat& format, bool pairs) {
  const bool is_wide = value_bits(format) == 8;
  return {format.group / 4, is_wide && sizeof(ByteSum) == 2, format.has_minimum, pairs && !is_wide};
}

/// The most that one span of one panel takes.
inline constexpr std::int64_t widened_span_bytes = WidenedGroup{8, true}.bytes() * span_size / 32;

struct PlainTile {
  const std::byte* widened = nullptr;
  std::int64_t panel_bytes = 0;  ///< From one widened panel to the next.
  int panel_count = 0;
  int rows = 0;
  std::int64_t groups = 0;
  const std::byte* inputs = nullptr;
  std::int64_t input_bytes = 0;  ///< From one row's to the next.
  float* sums = nullptr;         ///< Rows are `tile_width` apart.
  bool resume = false;
  /// Memory that a later tile needs. Each stream is drawn into L2 at `fetch_step` bytes for each group of a
  /// panel. Memory is far faster if the four take turns at every line.
  const std::byte* upcoming[tile_panels] = {};
  std::ptrdiff_t fetch_step = 0;
};

struct Widening {
  WidenedGroup group;
  /// `depth` inputs of a panel, from the start of a span.
  void (*widen)(const std::byte* spans, std::int64_t depth, std::byte* out);
};

/// `pairs` counts only with AVX-512.
template <Isa isa>
Widening plain_widening(const WeightFormat& format, bool pairs);

using PlainKernel = void (*)(const PlainTile&);

template <Isa isa>
PlainKernel plain_kernel(const WidenedGroup& group);

template <Isa isa>
void quantize_plain_inputs(const float* x, const PackedLayout& layout, InputGroup* room);

}  // namespace pestle::blas
