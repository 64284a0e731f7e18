// One task of a product whose weights have a plain format.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.hpp"
#include "base/isa.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {

struct PlainBlock {
  const std::byte* panels[tile_panels] = {};
  int panel_count = 0;
  /// For each, the panel that this thread is likely to read next; null if that follows it in memory.
  const std::byte* next_panels[tile_panels] = {};
  std::int64_t rows = 0;
  const InputGroup* inputs = nullptr;
  float* sums = nullptr;  ///< For all the rows, which are `tile_width` apart.
  bool is_streamed = true;
  bool pairs_steps = false;
  bool bypasses_cache = false;
};

/// Tells `finish` of each few rows as their sums are complete.
void multiply_plain(const PackedLayout& layout, const PlainBlock& block, Isa isa,
                    FunctionRef<void(Range rows)> finish);

}  // namespace pestle::blas
