// How a product is cut up. No choice here changes a bit of its result.
#pragma once

#include <cstdint>

#include "base/isa.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {

/// The most rows of one task, whose partial sums then take 66 KiB of its thread's stack.
inline constexpr int max_block_rows = 264;

struct Blocking {
  int rows_in_tile = tile_rows;
  int panels_in_tile = tile_panels;
  int rows_in_block = max_block_rows;
  /// The weights that a block's rows reuse, and the next block's behind them, fit a 512 KiB L2.
  int block_kib = 192;
  /// Enough that a thread which falls behind can hand some over.
  int tasks_per_thread = 8;
  int lookahead = lookahead_bytes;

  /// With all four streams running at once, half the reach is 5% faster on Zen 3; Zen 4 wants it whole.
  static Blocking untuned(std::int64_t rows, Isa isa) {
    return {.lookahead =
                static_cast<int>(rows == 1 && isa != Isa::avx512 ? lookahead_bytes / 2 : lookahead_bytes)};
  }

  bool is_valid() const {
    const auto within = [](int value, int least, int most) { return value >= least && value <= most; };
    return within(rows_in_tile, 1, tile_rows) && within(panels_in_tile, 2, tile_panels) &&
           within(rows_in_block, tile_rows, max_block_rows) && within(block_kib, 1, 1 << 20) &&
           within(tasks_per_thread, 1, 1024) && within(lookahead, 0, 1 << 16);
  }

  /// How many times a block goes over its rows, each time with more of the inputs.
  std::int64_t passes(const PackedLayout& layout) const {
    return ceil_div(panels_in_tile * layout.panel_bytes(), std::int64_t{block_kib} << 10);
  }

  bool operator==(const Blocking&) const = default;
};

}  // namespace pestle::blas
