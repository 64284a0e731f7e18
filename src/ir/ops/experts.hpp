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

/// What the experts do besides their products.
struct Gating {
  Activation activation = Activation::none;
  ClampedGate clamp;
  /// Both or neither. Each has a row for every expert, and the first has the gate's columns and then the
  /// up's.
  Value up_biases;
  Value down_biases;
};

/// `routes` come from `route`, and each token's results are added in their order. The node's inputs are `x`,
/// `routes`, a stack of every expert's gate and up, a stack of every expert's down, and any biases.
Value experts(const Value& x, const Value& routes, std::span<const Expert> networks, const Gating& gating);

Gating gating_of(const Node& node);

std::int64_t expert_count(const Node& node);
inline std::int64_t chosen_count(const Node& node) { return node.inputs[1]->shape.columns / 2; }
Expert expert_of(const Value& node, std::int64_t index);

/// What one of the node's experts computes for every row, in plain products: its hidden values, and its
/// result.
Value expert_hidden(const Value& node, std::int64_t index);
Value expert_result(const Value& node, std::int64_t index);

}  // namespace pestle::ir
