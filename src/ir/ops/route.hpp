// Choosing each token's experts, and how much each counts.
#pragma once

#include <cstdint>
#include <span>

#include "ir/node.hpp"

namespace pestle::ir {

struct Routing {
  std::int64_t chosen = 0;
  /// Whether the chosen experts' weights are divided by their sum.
  bool normalize = false;
  float scale = 1;        ///< Multiplies the weights last.
  float epsilon = 1e-6F;  ///< Keeps a sum of given weights from being zero.
  /// The experts form equal groups, and are chosen from those whose two best scores add up to most.
  std::int64_t groups = 1;
  std::int64_t kept_groups = 1;
  /// Whether the second input is one row, with a factor for each expert's share of the softmax.
  bool has_factors = false;

  bool operator==(const Routing&) const = default;
};

inline constexpr int max_expert_groups = 32;

/// `scores` has a column for each expert, and their softmax gives the weights. A row of the result has the
/// numbers of the experts that score highest, best first and the earlier of equals first, and then their
/// weights.
Value route(const Value& scores, const Routing& routing);
/// The same with given `weights`, which have the shape of the scores, or with factors.
Value route(const Value& scores, const Value& weights, const Routing& routing);

/// One row of either; `weights` is null for the softmax. If a score is NaN, so are the row's weights.
void route_row(std::span<const float> scores, const float* weights, const Routing& routing, float* out);

struct Route {
  std::int32_t expert = 0;
  float weight = 0;
};

inline Route route_at(const float* row, std::int64_t chosen, std::int64_t choice) {
  return {static_cast<std::int32_t>(row[choice]), row[chosen + choice]};
}

}  // namespace pestle::ir
