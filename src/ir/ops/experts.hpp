// A mixture of experts: each token goes through the few gated networks that score highest for it.
#pragma once

#include <cstdint>
#include <span>

#include "blas/activation.hpp"
#include "ir/node.hpp"
#include "ir/ops/route.hpp"

namespace pestle::ir {

/// The matrices of down * (activation(gate * x) * (up * x)).
struct Expert {
  Value gate;
  Value up;
  Value down;
};

/// `routes` come from `route`, and each token's results are added in their order. The node's inputs are `x`,
/// `routes`, a stack of every expert's gate and up, and a stack of every expert's down.
Value experts(const Value& x, const Value& routes, std::span<const Expert> networks, Activation activation);

std::int64_t expert_count(const Node& node);
inline std::int64_t chosen_count(const Node& node) { return node.inputs[1]->shape.columns / 2; }
Expert expert_of(const Value& node, std::int64_t index);

/// What one of the node's experts computes for every row, in plain products: its hidden values, and its
/// result.
Value expert_hidden(const Value& node, std::int64_t index);
Value expert_result(const Value& node, std::int64_t index);

}  // namespace pestle::ir
