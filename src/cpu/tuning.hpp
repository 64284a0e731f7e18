// What the tuner has chosen for this processor.
#pragma once

#include <algorithm>
#include <array>
#include <map>

#include "blas/blocking.hpp"
#include "device/kernel.hpp"

namespace pestle::cpu {

/// The most rows of each class but the last: one stream, a few, many, and a prompt.
inline constexpr std::array<std::int64_t, 3> row_class_limits{1, blas::tile_rows, 64};
inline constexpr int row_classes = row_class_limits.size() + 1;

inline int row_class_of(std::int64_t rows) {
  return static_cast<int>(std::ranges::lower_bound(row_class_limits, rows) - row_class_limits.begin());
}

struct ProductKind {
  device::MatrixFormat format;
  int row_class = 0;

  auto operator<=>(const ProductKind&) const = default;
};

using Tuning = std::map<ProductKind, blas::Blocking>;

}  // namespace pestle::cpu
