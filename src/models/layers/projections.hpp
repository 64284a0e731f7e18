// Several projections of one input as one product, whatever the order in which a checkpoint stores their
// rows.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "models/layers/blocks.hpp"

namespace pestle::models {

/// Some outputs of PyTorch's Linear, as pieces of its weight and of its bias.
class Projection {
 public:
  /// All of them.
  Projection(const Weights& w, std::int64_t inputs, std::int64_t outputs, bool has_bias = no_bias);

  /// For a whole Linear whose outputs go head by head: those at `places` within each of its `heads`.
  Projection of_each_head(std::int64_t heads, Range places) const;

  /// The outputs of each part in turn. All have a bias, or none.
  friend Value project_together(const Value& x, std::initializer_list<Projection> parts);

 private:
  Projection() = default;

  std::vector<Value> weights_;
  std::vector<Value> biases_;
};

Value project_together(const Value& x, std::initializer_list<Projection> parts);

/// Slices that lie side by side from the first column on.
template <class... Widths>
std::array<Value, sizeof...(Widths)> split_columns(const Value& x, Widths... widths) {
  Range columns;
  const auto next = [&](std::int64_t width) {
    columns = {columns.end, columns.end + width};
    return slice(x, columns);
  };
  return {next(widths)...};
}

}  // namespace pestle::models
