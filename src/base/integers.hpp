#pragma once

#include <cstdint>

namespace pestle {

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t unit) {
  return ceil_div(value, unit) * unit;
}

struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  constexpr std::int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

constexpr Range scaled(Range range, std::int64_t unit) { return {range.begin * unit, range.end * unit}; }
constexpr Range shifted(Range range, std::int64_t by) { return {range.begin + by, range.end + by}; }

/// Part `index` when `total` items are cut into `parts` runs whose lengths differ by one at most.
constexpr Range even_part(std::int64_t total, std::int64_t parts, std::int64_t index) {
  return {total * index / parts, total * (index + 1) / parts};
}

}  // namespace pestle
