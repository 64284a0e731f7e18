#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/memory/capacity.hpp"
#include "ir/signature.hpp"
#include "pestle/common.hpp"

namespace pestle::engine {

/// Where one group of a page's layers is stored.
using FrameId = std::int32_t;

/// One step's work: its tokens, and where their sequences' memory is.
struct Batch : ir::StepInputs {
  /// Takes all the memory that it will need.
  explicit Batch(const Capacity& capacity);

  void clear();
  /// Adds a sequence's tokens from `first_position` on. Logits are wanted from `first_output` on. Its
  /// frames go in the page table next.
  void append(std::span<const TokenId> tokens, std::int64_t first_position, std::int64_t first_output);
  /// Adds frames to the page table, and returns their place.
  std::int32_t list(std::span<const FrameId> frames);

  std::vector<device::Segment> segments;
  std::vector<FrameId> page_table;
};

struct FrameCopy {
  FrameId from = 0;
  FrameId to = 0;
};

}  // namespace pestle::engine
