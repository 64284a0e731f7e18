#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "device/kernel.hpp"
#include "pestle/common.hpp"

namespace pestle::engine {

using PageId = std::int32_t;

inline std::int64_t pages_for(std::int64_t tokens) { return ceil_div(tokens, device::page_tokens); }

/// The most that a batch may hold.
struct Capacity {
  std::int64_t tokens = 0;
  std::int64_t outputs = 0;
  std::int64_t pages = 0;
  /// More than `pages`, since a shared page appears once for each of its sequences.
  std::int64_t page_table = 0;
};

/// One step's work: a flat list of tokens from any number of sequences.
struct Batch {
  /// Takes all the memory that it will need.
  explicit Batch(const Capacity& capacity);

  void clear();
  /// Adds a sequence's tokens from `first_position` on. Logits are wanted from `first_output` on.
  void append(std::span<const TokenId> tokens, std::int64_t first_position, std::int64_t first_output,
              std::span<const PageId> pages);

  std::vector<TokenId> token_ids;
  std::vector<std::int32_t> positions;
  /// The tokens whose logits are wanted.
  std::vector<std::int32_t> output_indices;
  std::vector<device::Segment> segments;
  std::vector<PageId> page_table;
  /// Only encoders have these.
  std::vector<std::int32_t> token_types;
  std::vector<std::int32_t> position_ids;
};

struct PageCopy {
  PageId from = 0;
  PageId to = 0;
};

}  // namespace pestle::engine
