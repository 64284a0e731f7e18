// Where a softmax block's keys and values are, and how they get from memory to the core.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "blas/simd/vec.hpp"
#include "cpu/attention_kernels.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

inline constexpr int block_pages = softmax_block / device::page_tokens;

/// The pages of one block that hold any of the `wanted` tokens.
struct BlockPages {
  BlockPages(const HeadCache& cache, std::int64_t block, Range wanted)
      : start(std::max(block * softmax_block, wanted.begin / device::page_tokens * device::page_tokens)),
        tokens(static_cast<int>(std::max(start, std::min(wanted.end, (block + 1) * softmax_block)) - start)) {
    for (int page = 0; page < count(); ++page) {
      keys[page] = cache.keys(start / device::page_tokens + page);
      values[page] = cache.values(start / device::page_tokens + page);
    }
  }

  /// How many of its tokens come before a position.
  int tokens_before(std::int64_t position) const {
    return static_cast<int>(std::clamp<std::int64_t>(position - start, 0, tokens));
  }
  int count() const { return (tokens + device::page_tokens - 1) / device::page_tokens; }
  /// In the last page.
  int unused_tokens() const { return count() * device::page_tokens - tokens; }

  std::int64_t start;
  int tokens;
  const std::byte* keys[block_pages] = {};
  const std::byte* values[block_pages] = {};
};

/// Draws the keys or values that come next into L2, at the pace at which the present ones are used. It takes
/// a line from each of four streams in turn, which gets a core more bandwidth than longer runs do.
class Prefetcher {
 public:
  void aim_at_keys(const HeadLayout& layout, const BlockPages& block) {
    const std::int64_t used = round_up(device::page_tokens - block.unused_tokens(), blas::panel_width);
    const std::int64_t quarter = used * layout.size() * layout.number_bytes() / streams;
    aim(layout, block.keys, block.count(), quarter, quarter);
  }

  void aim_at_values(const HeadLayout& layout, const BlockPages& block) {
    const std::int64_t quarter = layout.panels_bytes() / streams;
    const std::int64_t unused = block.unused_tokens() * blas::panel_width * layout.number_bytes();
    aim(layout, block.values, block.count(), quarter, quarter - unused);
  }

  template <int bytes>
  [[gnu::always_inline]] void advance() {
    if (group_ == end_) return;
    for (int line = 0; line < bytes / streams; line += cache_line) {
      for (const std::byte* start : group_->starts) __builtin_prefetch(start + offset_ + line, 0, 2);
    }
    offset_ += bytes / streams;
    if (offset_ < group_->bytes_each) return;
    offset_ = 0;
    ++group_;
  }

 private:
  static constexpr int streams = block_pages;
  static constexpr int cache_line = 64;

  struct Group {
    const std::byte* starts[streams];
    std::int64_t bytes_each;
  };

  /// The streams are the pages if there are four, and else quarters of one page after another. Those of the
  /// last page are `last_stride` apart and `last_bytes` long.
  void aim(const HeadLayout& layout, const std::byte* const* pages, int count, std::int64_t last_stride,
           std::int64_t last_bytes) {
    group_ = end_ = groups_;
    offset_ = 0;
    for (int page = 0; page < count; ++page) {
      for (std::int64_t scales = layout.panels_bytes(); scales < layout.half_bytes(); scales += cache_line)
        __builtin_prefetch(pages[page] + scales, 0, 2);
    }
    if (count == streams) {
      *end_++ = {{pages[0], pages[1], pages[2], pages[3]}, layout.panels_bytes()};
      return;
    }
    for (int page = 0; page < count; ++page, ++end_) {
      const std::int64_t stride = page + 1 == count ? last_stride : layout.panels_bytes() / streams;
      for (int i = 0; i < streams; ++i) end_->starts[i] = pages[page] + i * stride;
      end_->bytes_each = page + 1 == count ? last_bytes : stride;
    }
  }

  Group groups_[streams - 1];
  Group* group_ = nullptr;
  Group* end_ = nullptr;
  std::int64_t offset_ = 0;
};

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
