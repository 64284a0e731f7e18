#pragma once

#include <cstddef>
#include <cstdint>

#include "blas/packing.hpp"
#include "device/kernel.hpp"

namespace pestle::cpu {

/// One head's part of one page. Both halves are panels, so attention is made of the ordinary matrix kernel:
/// keys are [tokens / 16][head size][16], with lanes over tokens, and values are [head size /
/// 16][tokens][16].
struct HeadLayout {
  HeadLayout(device::CacheType cache_type, std::int64_t size)
      : type(cache_type == device::CacheType::f32 ? DType::f32 : DType::f16), head_size(size) {}

  DType type;
  std::int64_t head_size;

  std::int64_t padded_size() const { return round_up(head_size, blas::panel_width); }
  std::int64_t key_panel_bytes() const { return head_size * blas::panel_width * size_of(type); }
  std::int64_t value_panel_bytes() const { return device::page_tokens * blas::panel_width * size_of(type); }
  std::int64_t key_bytes() const { return device::page_tokens * head_size * size_of(type); }
  std::int64_t bytes() const { return key_bytes() + device::page_tokens * padded_size() * size_of(type); }
};

/// One head's keys and values for one sequence.
struct HeadCache {
  HeadLayout layout;
  std::byte* first_page;  ///< The head's part of page number 0.
  std::int64_t page_bytes;
  const std::int32_t* page_table;

  std::byte* keys(std::int64_t page) const { return first_page + page_table[page] * page_bytes; }
  std::byte* values(std::int64_t page) const { return keys(page) + layout.key_bytes(); }

  void store(std::int64_t position, const float* key, const float* value) const;
};

}  // namespace pestle::cpu
