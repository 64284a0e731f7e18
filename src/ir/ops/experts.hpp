// A mixture of experts: each token goes through the few gated networks that score highest for it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "blas/activation.hpp"
#include "ir/node.hpp"

namespace pestle::ir {

/// Each token goes through the gated feed-forward networks that score highest for it.
struct ExpertOptions {
  std::int64_t experts = 0;
  std::int64_t chosen = 0;
  /// Whether the softmax that weighs the experts is over the chosen ones alone.
  bool normalize = false;
  Activation activation = Activation::none;

  bool operator==(const ExpertOptions&) const = default;
};

/// The matrices of down * (activation(gate * x) * (up * x)).
struct Expert {
  Value gate;
  Value up;
  Value down;
};

/// `scores` has a column for each expert. The node's inputs are `x`, `scores`, a stack of every expert's gate
/// and up, and a stack of every expert's down.
Value experts(const Value& x, const Value& scores, std::span<const Expert> networks,
              const ExpertOptions& options);

Expert expert_of(const Value& node, std::int64_t index);

/// What one of the node's experts computes for every row, in plain products: its hidden values, and its
/// result.
Value expert_hidden(const Value& node, std::int64_t index);
Value expert_result(const Value& node, std::int64_t index);

struct Route {
  std::int32_t expert = 0;
  float weight = 0;
};

/// Fills `chosen`, best first and the earlier of equals first; results are added in that order. The weights
/// are the softmax of the scores, and NaN if a score is.
void route(std::span<const float> scores, bool normalize, std::span<Route> chosen);

}  // namespace pestle::ir
