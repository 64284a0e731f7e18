// A product in which each head has a matrix of its own.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/node.hpp"

namespace pestle::ir {

struct HeadLinearOptions {
  /// Whether a head's other columns follow its outputs, or are dropped.
  bool keeps_rest = false;

  bool operator==(const HeadLinearOptions&) const = default;
};

/// `x` has as many heads as there are matrices, which are alike. Each takes its head's first columns.
Value head_linear(const Value& x, const std::vector<Value>& matrices, const HeadLinearOptions& options = {});

std::span<const Value> head_matrices(const Node& node);

}  // namespace pestle::ir
