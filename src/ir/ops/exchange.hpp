#pragma once

#include <cstdint>

#include "ir/node.hpp"

namespace pestle::ir {

/// Between the ranks of a split model. A `sum` or a `send` is of the node's first input. Its other inputs
/// only come before it, so that all ranks exchange in one order.
struct Exchange {
  enum class Kind : std::uint8_t { sum, send, receive };

  Kind kind = Kind::sum;
  /// The other rank; for a `sum`, how many there are.
  int peer = 0;
  /// From the graph that was split: what a `receive` stands for, or the result that a stage's `send` leads
  /// to.
  Value origin;

  bool operator==(const Exchange&) const = default;
};

}  // namespace pestle::ir
