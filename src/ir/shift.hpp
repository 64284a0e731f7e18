// Reading each point's neighbour on a grid.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace pestle::ir {

/// What lies beyond an end, with the names of NumPy's `pad`.
enum class Boundary : std::uint8_t { constant, edge, wrap, reflect, symmetric };

/// The result at a point is the operand at that point plus `offsets`. The grid's last axis runs along a row.
struct Shift {
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> offsets;
  Boundary boundary = Boundary::constant;
  float fill = 0;

  /// Which index is read for this one; nothing for the fill.
  std::optional<std::int64_t> source(std::size_t axis, std::int64_t index) const {
    const std::int64_t size = sizes[axis];
    index += offsets[axis];
    if (index >= 0 && index < size) return index;
    if (boundary == Boundary::constant) return std::nullopt;
    if (boundary == Boundary::edge || size == 1) return std::clamp<std::int64_t>(index, 0, size - 1);
    const std::int64_t period =
        boundary == Boundary::wrap ? size : 2 * size - (boundary == Boundary::reflect ? 2 : 0);
    index = (index % period + period) % period;
    return index < size ? index : period - index - (boundary == Boundary::symmetric ? 1 : 0);
  }

  std::optional<std::int64_t> source_row(std::int64_t row) const {
    std::int64_t result = row;
    std::int64_t unit = 1;
    for (std::size_t axis = sizes.size() - 1; axis-- > 0; unit *= sizes[axis]) {
      if (offsets[axis] == 0) continue;
      const std::int64_t index = row / unit % sizes[axis];
      const std::optional<std::int64_t> moved = source(axis, index);
      if (!moved) return std::nullopt;
      result += (*moved - index) * unit;
    }
    return result;
  }

  bool operator==(const Shift&) const = default;
};

}  // namespace pestle::ir
