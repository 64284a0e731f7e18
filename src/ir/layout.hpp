// Where the values of an N-dimensional array lie among those of a matrix, counted row by row.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/integers.hpp"

namespace pestle::ir {

std::int64_t product(std::span<const std::int64_t> sizes);

/// A stride may be negative or 0, and axes may overlap.
struct Layout {
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;
  std::int64_t offset = 0;

  /// With the last axis running fastest, and no gaps.
  static Layout dense(std::vector<std::int64_t> sizes);

  std::int64_t count() const { return product(sizes); }
  std::int64_t columns() const { return sizes.empty() ? 1 : sizes.back(); }
  /// Where the array's value number `index` lies.
  std::int64_t source(std::int64_t index) const;
  /// From the lowest place to just past the highest.
  Range reach() const;
  /// Whether it is that many values from the start, in their own order.
  bool is_all_of(std::int64_t values) const;
  /// The same places in as few axes as they allow.
  Layout simplified() const;

  bool operator==(const Layout&) const = default;
};

/// Where the values lie that `outer` takes from the array `inner`, if strides can say that.
std::optional<Layout> compose(const Layout& outer, const Layout& inner);

}  // namespace pestle::ir
