// Where a softmax block's keys and values are.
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

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
