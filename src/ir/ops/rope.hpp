#pragma once

#include <cstdint>

#include "ir/node.hpp"

namespace pestle::ir {

/// Which of a head's columns turn. The others stay as they are.
struct RopeOptions {
  std::int64_t head_size = 0;  ///< By default, just the columns that turn.
  std::int64_t first = 0;
  /// Whether pair i is the columns (2i, 2i + 1) from the first, and not (i, i + n).
  bool interleaved = false;

  bool operator==(const RopeOptions&) const = default;
};

/// With n cosines and sines, turns pair i of every head by the angle in their column i.
Value rope(const Value& x, const Value& cosines, const Value& sines, RopeOptions options = {});

}  // namespace pestle::ir
