#pragma once

#include "gpu/kernels/simt.hpp"

namespace pestle::gpu {

/// As `ir::Boundary`.
enum class Boundary : Byte { constant, edge, wrap, reflect, symmetric };

/// Which index is read for one that may lie beyond an axis's ends; -1 for the fill.
PESTLE_DEVICE Index bounded(Index index, Index size, Boundary boundary) {
  if (index >= 0 && index < size) return index;
  if (boundary == Boundary::constant) return -1;
  if (boundary == Boundary::edge || size == 1) return index < 0 ? 0 : size - 1;
  const Index period = boundary == Boundary::wrap ? size : 2 * size - (boundary == Boundary::reflect ? 2 : 0);
  index = (index % period + period) % period;
  return index < size ? index : period - index - (boundary == Boundary::symmetric ? 1 : 0);
}

/// Moves a row along an axis whose steps are `unit` rows. A row of -1 stands for the fill, and stays.
PESTLE_DEVICE Index shifted_row(Index row, Index unit, Index size, Index offset, Boundary boundary) {
  if (row < 0) return row;
  const Index index = row / unit % size;
  const Index moved = bounded(index + offset, size, boundary);
  return moved < 0 ? -1 : row + (moved - index) * unit;
}

PESTLE_DEVICE float read_or_fill(const Rows<const float>& x, Index row, Index column, float fill) {
  return row < 0 || column < 0 ? fill : x[row][column];
}

}  // namespace pestle::gpu
