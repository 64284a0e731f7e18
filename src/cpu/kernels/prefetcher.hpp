// Draws the keys and values that come next from memory, while the present ones are used.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "blas/simd/vec.hpp"
#include "cpu/kernels/block_pages.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

/// A line from each of four streams in turn gets a core more bandwidth than longer runs do.
inline constexpr int fetch_streams = block_pages;

/// What one loop fetches. It is a value, so that it stays in registers.
struct Fetches {
  const std::byte* streams[fetch_streams];
  std::int64_t offset;
  std::int64_t step;  ///< 0 if there is nothing to fetch.

  /// `most_bytes` bounds the step.
  template <int most_bytes>
  [[gnu::always_inline]] void turn() {
    if (step == 0) return;
    for (int line = 0; line < most_bytes; line += simd::cache_line) {
      for (const std::byte* stream : streams) __builtin_prefetch(stream + offset + line, 0, 2);
    }
    offset += step;
  }
};

/// A queue of a block's values and the next block's keys.
class Prefetcher {
 public:
  void clear() {
    first_ = end_ = 0;
    offset_ = 0;
  }

  void add_keys(const HeadLayout& layout, const BlockPages& block) {
    const std::int64_t used = round_up(device::page_tokens - block.unused_tokens(), blas::panel_width);
    const std::int64_t quarter = used * layout.size() * layout.number_bytes() / fetch_streams;
    add(layout, block.keys, block.count(), quarter, quarter);
  }

  void add_values(const HeadLayout& layout, const BlockPages& block) {
    const std::int64_t quarter = layout.panels_bytes() / fetch_streams;
    const std::int64_t unused =
        layout.quantized() ? 0 : block.unused_tokens() * blas::panel_width * layout.number_bytes();
    add(layout, block.values, block.count(), quarter, quarter - unused);
  }

  /// For a loop that takes `turns` turns, each of which may fetch `step` bytes of every stream.
  [[gnu::always_inline]] Fetches take(std::int64_t turns, std::int64_t step) {
    if (first_ == end_) return {};
    const Group& group = groups_[first_];
    Fetches fetches{{group.starts[0], group.starts[1], group.starts[2], group.starts[3]}, offset_, step};
    offset_ += turns * step;
    if (offset_ >= group.bytes_each) {
      fetches.step = ceil_div(group.bytes_each - fetches.offset, turns);
      offset_ = 0;
      ++first_;
    }
    return fetches;
  }

 private:
  struct Group {
    const std::byte* starts[fetch_streams];
    std::int64_t bytes_each;
  };

  /// The streams are the pages if there are four, and else quarters of one page after another. Those of the
  /// last page are `last_stride` apart and `last_bytes` long.
  void add(const HeadLayout& layout, const std::byte* const* pages, int count, std::int64_t last_stride,
           std::int64_t last_bytes) {
    for (int page = 0; page < count; ++page) {
      for (std::int64_t scales = layout.panels_bytes(); scales < layout.half_bytes();
           scales += simd::cache_line)
        __builtin_prefetch(pages[page] + scales, 0, 2);
    }
    if (count == fetch_streams) {
      groups_[end_++] = {{pages[0], pages[1], pages[2], pages[3]}, layout.panels_bytes()};
      return;
    }
    for (int page = 0; page < count; ++page) {
      Group& group = groups_[end_++];
      const std::int64_t stride = page + 1 == count ? last_stride : layout.panels_bytes() / fetch_streams;
      for (int i = 0; i < fetch_streams; ++i) group.starts[i] = pages[page] + i * stride;
      group.bytes_each = page + 1 == count ? last_bytes : stride;
    }
  }

  Group groups_[2 * (block_pages - 1)];
  int first_ = 0;
  int end_ = 0;
  std::int64_t offset_ = 0;
};

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
