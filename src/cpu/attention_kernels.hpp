// Attention for one key head of one sequence. kernels/ defines it for each instruction set.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/integers.hpp"
#include "base/isa.hpp"
#include "cpu/head_cache.hpp"
#include "cpu/position_bias.hpp"

namespace pestle::cpu {

/// Part of the numerical definition: another size would round differently.
inline constexpr int softmax_block = 4 * device::page_tokens;
/// Six rows keep two FMA pipes busy with the registers that AVX2 has.
inline constexpr int query_tile = 6;
/// The most rows in one call. They reuse a block of keys and values while it is in L2.
inline constexpr int max_query_rows = 8 * query_tile;

/// A head's columns in a matrix that has a row for each of the sequence's new tokens.
struct TokenRows {
  float* data;
  std::int64_t stride;

  float* operator[](std::int64_t token) const { return data + token * stride; }
};

/// The query heads that share the key head are rows of one matrix: row r belongs to token r / group, and to
/// head r % group of the group.
struct HeadWork {
  HeadCache cache;
  TokenRows queries;
  TokenRows keys;
  TokenRows values;
  TokenRows out;
  std::int64_t first_position;
  std::int64_t group;
  float scale;
  /// How many heads further on the thread's next task probably is, which decides what is prefetched.
  std::int64_t next_head;
  std::int64_t window;
  const float* sinks;              ///< Of the group's heads, or null.
  PositionBias bias;               ///< Of the group's heads.
  std::int64_t source_tokens;      ///< If not 0, every row sees just so many.
  const std::int32_t* lookaheads;  ///< Of the new tokens, or null.

  std::int64_t tokens_up_to(std::int64_t row) const { return first_position + row / group + 1; }
  std::int64_t tokens_seen_by(std::int64_t row) const {
    if (source_tokens > 0) return source_tokens;
    return tokens_up_to(row) + (lookaheads == nullptr ? 0 : lookaheads[row / group]);
  }
  /// How many of those are behind its window.
  std::int64_t tokens_hidden_from(std::int64_t row) const {
    return window == 0 ? 0 : std::max<std::int64_t>(0, tokens_up_to(row) - window);
  }
  std::int64_t first_block_of(std::int64_t row) const { return tokens_hidden_from(row) / softmax_block; }
};

/// A *part* is one row's result over some blocks, not yet divided: its weighted values, then two figures of
/// its softmax, in whole cache lines.
inline std::int64_t part_floats(const HeadLayout& layout) { return layout.size() + 16; }

inline std::int64_t kernel_scratch_floats(const HeadLayout& layout) {
  return 2 * (max_query_rows + query_tile) * part_floats(layout);
}

template <Isa isa>
struct AttentionKernels {
  /// Writes the keys and values of the new tokens at these positions to the cache.
  static void store(const HeadWork& work, Range positions, float* scratch);

  /// From queries to results.
  static void attend(const HeadWork& work, Range rows, float* scratch);

  /// The parts, one after the other, that one block gives those of the rows that see it.
  static void attend_block(const HeadWork& work, Range rows, std::int64_t block, float* parts,
                           float* scratch);

  /// Adds a row's part of the next block to its part so far.
  static void merge(const HeadLayout& layout, float* so_far, const float* part);

  /// Writes a row's result, using up its part of all blocks.
  static void finish(const HeadWork& work, std::int64_t row, float* part);
};

}  // namespace pestle::cpu
