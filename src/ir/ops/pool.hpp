#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "base/integers.hpp"
#include "ir/node.hpp"

namespace pestle::ir {

/// From a sequence's rows to one. `mean_sqrt` divides the sum by the root of the count, and `weighted_mean`
/// weighs each row by its position, from 1.
enum class Pooling : std::uint8_t { first, max, mean, mean_sqrt, weighted_mean, last };

/// One row for each sequence, whose output index says where to start. The modes' results are side by side.
Value pool(const Value& x, std::vector<Pooling> modes);

/// What `pool` makes of one column. It is too little work to need a faster form than its definition.
/// `value_at(position)` gives the column, and `positions` is not empty.
inline double pool_column(Pooling mode, Range positions, const auto& value_at) {
  if (mode == Pooling::first) return value_at(positions.begin);
  if (mode == Pooling::last) return value_at(positions.end - 1);
  if (mode == Pooling::max) {
    double largest = value_at(positions.begin);
    for (std::int64_t position = positions.begin; position < positions.end; ++position) {
      const double value = value_at(position);
      if (value > largest || std::isnan(value)) largest = value;
    }
    return largest;
  }
  double sum = 0;
  double total = 0;
  for (std::int64_t position = positions.begin; position < positions.end; ++position) {
    const double weight = mode == Pooling::weighted_mean ? static_cast<double>(position + 1) : 1;
    sum += weight * value_at(position);
    total += weight;
  }
  return sum / (mode == Pooling::mean_sqrt ? std::sqrt(total) : total);
}

}  // namespace pestle::ir
