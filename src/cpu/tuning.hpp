// What the tuner has chosen for this processor.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "blas/blocking.hpp"
#include "device/kernel.hpp"

namespace pestle::cpu {

/// The most rows of each class but the last: one stream, a few, many, and a prompt.
inline constexpr std::array<std::int64_t, 3> row_class_limits{1, blas::tile_rows, 64};
inline constexpr int row_classes = row_class_limits.size() + 1;

inline int row_class_of(std::int64_t rows) {
  return static_cast<int>(std::ranges::lower_bound(row_class_limits, rows) - row_class_limits.begin());
}

/// Tells models apart by their products, since a choice is checked only in the model that it was made for.
inline std::uint64_t fingerprint_of(std::span<const device::Kernel> kernels) {
  std::uint64_t hash = 0;
  for (const device::Kernel& kernel : kernels) {
    if (const auto* linear = std::get_if<device::Linear>(&kernel.operation)) {
      const device::MatrixFormat& format = linear->weight.format;
      hash = ((hash * 1000003 + format.outputs) * 1000003 + format.inputs) * 1000003 + format.coding.bits;
    }
  }
  return hash;
}

struct ProductKind {
  std::uint64_t model = 0;
  device::MatrixFormat format;
  int row_class = 0;

  auto operator<=>(const ProductKind&) const = default;
};

using Tuning = std::map<ProductKind, blas::Blocking>;

}  // namespace pestle::cpu
