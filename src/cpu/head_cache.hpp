#pragma once

#include <cstddef>
#include <cstdint>

#include "blas/packing.hpp"
#include "device/kernel.hpp"

namespace pestle::cpu {

/// One head's part of one page: its keys, then its values. Both are panels, so that lanes never run along a
/// sum: keys are [tokens / 16][size][16], and values are [size / 16][tokens][16]. In q8 a lane holds two
/// or four terms of its sum, and a scale for every token follows the keys and the values.
struct HeadLayout {
  device::CacheType type;
  std::int64_t head_size;

  bool quantized() const { return type == device::CacheType::q8; }
  /// Heads are padded with zeros to whole panels.
  std::int64_t size() const { return round_up(head_size, blas::panel_width); }
  std::int64_t number_bytes() const { return quantized() ? 1 : type == device::CacheType::f16 ? 2 : 4; }
  std::int64_t panels_bytes() const { return device::page_tokens * size() * number_bytes(); }
  std::int64_t half_bytes() const {
    return panels_bytes() + (quantized() ? device::page_tokens * sizeof(float) : 0);
  }
  std::int64_t bytes() const { return 2 * half_bytes(); }
};

/// One head's keys and values for one sequence.
struct HeadCache {
  HeadLayout layout;
  std::byte* first_frame;  ///< The head's part of frame number 0.
  std::int64_t frame_bytes;
  const std::int32_t* page_table;

  std::byte* keys(std::int64_t page) const { return first_frame + page_table[page] * frame_bytes; }
  std::byte* values(std::int64_t page) const { return keys(page) + layout.half_bytes(); }
};

}  // namespace pestle::cpu
