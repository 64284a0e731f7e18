#pragma once

#include <cstdint>
#include <vector>

#include "device/kernel.hpp"
#include "pestle/common.hpp"

namespace pestle::engine {

/// One step's work: a flat list of tokens from any number of sequences.
struct Batch {
  std::vector<TokenId> token_ids;
  std::vector<std::int32_t> positions;
  /// The tokens whose logits are wanted.
  std::vector<std::int32_t> output_indices;
  std::vector<device::Segment> segments;
  std::vector<std::int32_t> page_table;
};

/// The most that a batch may hold.
struct Capacity {
  std::int64_t tokens = 0;
  std::int64_t outputs = 0;
  std::int64_t pages = 0;
};

}  // namespace pestle::engine
